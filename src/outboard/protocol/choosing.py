"""Choosing the filter for a payload."""
