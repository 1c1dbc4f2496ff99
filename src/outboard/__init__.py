"""Outboard: an OpenCL driver that lends a weak device the compute of a strong one."""

VERSION = "0.1.0"
