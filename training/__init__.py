"""Timing kernels of our own, and fitting the planner's first guess to those timings."""
