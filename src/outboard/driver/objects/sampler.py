"""A sampler is only a value: it travels with each launch that uses it."""

from outboard.cl import constants as cl
from outboard.driver.objects.base import Object, Table, registry
from outboard.driver.objects.context import Context
from outboard.protocol.messages import SamplerArgument

samplers: Table["Sampler"] = registry(cl.INVALID_SAMPLER)


class Sampler(Object):
    __slots__ = ("argument", "context", "properties")
    live = samplers

    def __init__(self, context: Context, argument: SamplerArgument) -> None:
        self.context = context
        self.argument = argument
        self.properties: list[int] = []
