"""Messages in, calls on a real OpenCL driver out."""
