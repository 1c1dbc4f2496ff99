"""Checks proofs against what real kernels really do."""
