"""OpenCL's error codes, as an exception."""

from outboard.cl import constants


class CLError(Exception):
    """A call fails with this code."""

    def __init__(self, code: int) -> None:
        self.code = code

    def __str__(self) -> str:
        return error_name(self.code)


def error_name(code: int) -> str:
    """`CL_INVALID_VALUE` for -30."""
    # Error codes come first in `constants`, ahead of the build statuses that share their numbers.
    names = (name for name, value in vars(constants).items() if value == code and code <= 0)
    return next((f"CL_{name}" for name in names), f"OpenCL error {code}")
