"""pyopencl's compiled layer.

Its Python layer adds a second compiler cache, generated argument setters and numpy to each call,
and a worker wants none of them.
"""

from typing import Any

from pyopencl import _cl

from outboard.cl.errors import CLError

Native = Any
"""An object of the real driver: a device, queue, buffer, program, kernel or event."""

native: Any = _cl


class Refusal(CLError):
    """A command fails, for a reason that the worker itself found."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(code)
        self.reason = reason
