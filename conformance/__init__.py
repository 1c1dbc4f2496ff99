"""Runs an outside OpenCL suite natively and through Outboard, and lists the differences."""
