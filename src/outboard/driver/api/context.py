"""Contexts."""

from outboard.cl import constants as cl
from outboard.driver import host
from outboard.driver.api.base import (
    Handles,
    counted,
    entry,
    given,
    named,
    queried,
    require,
    watched,
)
from outboard.driver.api.device import check_devices, check_type
from outboard.driver.host import uint, word, words
from outboard.driver.objects.context import Context, contexts
from outboard.driver.objects.device import device

counted("Context", contexts)
watched("clSetContextDestructorCallback", contexts)
queried(
    "clGetContextInfo",
    contexts,
    {
        cl.CONTEXT_REFERENCE_COUNT: lambda context: uint(context.references),
        cl.CONTEXT_NUM_DEVICES: lambda context: uint(1),
        cl.CONTEXT_DEVICES: lambda context: word(device.handle),
        cl.CONTEXT_PROPERTIES: lambda context: words(context.properties),
    },
)


@entry("clCreateContext")
def create(properties: int, devices: Handles, notify: int, data: int) -> int:
    context = _checked(properties, notify, data)
    check_devices(given(devices))
    device.start()
    return context.publish(None)


@entry("clCreateContextFromType")
def create_from_type(properties: int, device_type: int, notify: int, data: int) -> int:
    context = _checked(properties, notify, data)
    check_type(device_type)
    device.start()
    return context.publish(None)


def _checked(address: int, notify: int, data: int) -> Context:
    properties = host.read_properties(address, host.WORD)
    known = (cl.CONTEXT_PLATFORM, cl.CONTEXT_INTEROP_USER_SYNC)
    values = named(properties, known, cl.INVALID_PROPERTY)
    platform = values.get(cl.CONTEXT_PLATFORM, device.platform)
    require(platform == device.platform, cl.INVALID_PLATFORM)
    require(notify or not data)
    return Context(properties)
