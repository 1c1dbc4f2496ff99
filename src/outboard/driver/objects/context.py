"""A context only says which objects belong together: all of them share the pool."""

from typing import Any

from outboard.cl import constants as cl
from outboard.driver.objects.base import Table, Watched, registry

contexts: Table["Context"] = registry(cl.INVALID_CONTEXT)


class Context(Watched):
    __slots__ = ("buffers", "properties")
    live = contexts

    def __init__(self, properties: list[int]) -> None:
        super().__init__()
        self.properties = properties
        self.buffers: dict[bytes, Any] = {}
        """Those that have been a kernel's argument, by the bytes of their handles."""
