"""Runs others' OpenCL suites and applications natively and through Outboard, and compares."""
