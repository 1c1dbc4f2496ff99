"""Samplers."""

from outboard.cl import constants as cl
from outboard.driver import host
from outboard.driver.api.base import counted, entry, named, queried, require
from outboard.driver.host import uint, ulongs, word
from outboard.driver.objects.context import contexts
from outboard.driver.objects.device import device
from outboard.driver.objects.sampler import Sampler, samplers
from outboard.protocol.messages import SamplerArgument

_DEFAULTS = {
    cl.SAMPLER_NORMALIZED_COORDS: True,
    cl.SAMPLER_ADDRESSING_MODE: cl.ADDRESS_CLAMP,
    cl.SAMPLER_FILTER_MODE: cl.FILTER_NEAREST,
}

counted("Sampler", samplers)
queried(
    "clGetSamplerInfo",
    samplers,
    {
        cl.SAMPLER_REFERENCE_COUNT: lambda sampler: uint(sampler.references),
        cl.SAMPLER_CONTEXT: lambda sampler: word(sampler.context.handle),
        cl.SAMPLER_NORMALIZED_COORDS: lambda sampler: uint(sampler.argument.normalized),
        cl.SAMPLER_ADDRESSING_MODE: lambda sampler: uint(sampler.argument.addressing),
        cl.SAMPLER_FILTER_MODE: lambda sampler: uint(sampler.argument.filter),
        cl.SAMPLER_PROPERTIES: lambda sampler: ulongs(sampler.properties),
    },
)


@entry("clCreateSampler")
def create(context_handle: int, normalized: int, addressing: int, filtering: int) -> int:
    context = contexts[context_handle]
    require(device.info["IMAGE_SUPPORT"], cl.INVALID_OPERATION)
    require(normalized in (False, True) and filtering in (cl.FILTER_NEAREST, cl.FILTER_LINEAR))
    require(cl.ADDRESS_NONE <= addressing <= cl.ADDRESS_MIRRORED_REPEAT)
    argument = SamplerArgument(bool(normalized), addressing, filtering)
    return Sampler(context, argument).publish(context)


@entry("clCreateSamplerWithProperties")
def create_with_properties(context: int, address: int) -> int:
    properties = host.read_properties(address)
    values = _DEFAULTS | named(properties, list(_DEFAULTS), cl.INVALID_VALUE)
    handle = create(context, *values.values())
    samplers[handle].properties = properties
    return handle
