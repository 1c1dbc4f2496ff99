"""A context only says which objects belong together: all of them share the pool."""

from outboard.cl import constants as cl
from outboard.driver.objects.base import Table, Watched, registry

contexts: Table["Context"] = registry(cl.INVALID_CONTEXT)


class Context(Watched):
    __slots__ = ("properties",)
    live = contexts

    def __init__(self, properties: list[int]) -> None:
        super().__init__()
        self.properties = properties
