"""A host: a process that runs the driver for a program that has only the shim."""
