"""Paths, settings, limits and the token's format."""
