"""The library that the loader opens: it starts or joins Python and hands each call to `api`."""
