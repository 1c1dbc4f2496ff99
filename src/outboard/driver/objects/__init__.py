"""OpenCL's objects: their lifetimes, their order, and what they ask of the engine."""
