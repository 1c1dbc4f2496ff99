"""Byte regions, who holds which, and how to make them again."""
