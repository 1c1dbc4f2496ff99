"""Benchmarks that run Outboard beside native OpenCL. Run one as `python -m benchmarks.NAME`."""
