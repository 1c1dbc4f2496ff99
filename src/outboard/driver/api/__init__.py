"""A handler for each entry point. It checks what it was given, then calls an object.

A handler takes what cl/signatures.py says, and returns None, a new handle, or a query's answer.
To fail, it raises CLError.
"""

from outboard.driver.api import (  # noqa: F401
    buffer,
    context,
    device,
    event,
    image,
    kernel,
    memory,
    pixels,
    program,
    queue,
    sampler,
    subgroups,
)
from outboard.driver.api.base import handlers

__all__ = ["handlers"]
