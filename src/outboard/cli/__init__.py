"""The `outboard` command."""
