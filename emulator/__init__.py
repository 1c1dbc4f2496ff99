"""Slower links for tests and benchmarks: their arithmetic, and a relay that acts it out."""
