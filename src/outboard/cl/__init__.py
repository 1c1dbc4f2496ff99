"""OpenCL's vocabulary: constants, errors and the table of signatures."""
