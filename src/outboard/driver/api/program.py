"""Programs: sources, binaries, builds and links."""

import os
from collections.abc import Callable, Collection

from outboard.cl import constants as cl
from outboard.cl import spirv
from outboard.cl.errors import CLError
from outboard.config.say import printable, say
from outboard.driver import binary, host, lock
from outboard.driver.api.base import Handles, counted, entry, given, require, unlocked
from outboard.driver.api.device import check_device, check_devices
from outboard.driver.host import sint, text, uint, word
from outboard.driver.objects.base import Table
from outboard.driver.objects.context import contexts
from outboard.driver.objects.device import device
from outboard.driver.objects.program import BUILD, COMPILE, LINK, Program, programs
from outboard.protocol.messages import Recipe

_LINKABLE = (cl.PROGRAM_BINARY_TYPE_COMPILED_OBJECT, cl.PROGRAM_BINARY_TYPE_LIBRARY)
_LIBRARY_OPTIONS = ("-create-library", "-enable-link-options")


def _binary(program: Program) -> bytes:
    return binary.pack(program.recipe) if program.recipe else b""


def _kernel_names(program: Program) -> Collection[str]:
    if program.code is None:
        raise CLError(cl.INVALID_PROGRAM_EXECUTABLE)
    return program.signatures


_ANSWERS: Table[Callable[[Program], bytes]] = Table(
    cl.INVALID_VALUE,
    {
        cl.PROGRAM_REFERENCE_COUNT: lambda program: uint(program.references),
        cl.PROGRAM_CONTEXT: lambda program: word(program.context.handle),
        cl.PROGRAM_NUM_DEVICES: lambda program: uint(1),
        cl.PROGRAM_DEVICES: lambda program: word(device.handle),
        cl.PROGRAM_SOURCE: lambda program: (program.source or b"") + b"\0",
        cl.PROGRAM_IL: lambda program: program.il,
        cl.PROGRAM_BINARY_SIZES: lambda program: word(len(_binary(program))),
        cl.PROGRAM_NUM_KERNELS: lambda program: word(len(_kernel_names(program))),
        cl.PROGRAM_KERNEL_NAMES: lambda program: text(";".join(_kernel_names(program))),
        cl.PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT: lambda program: uint(False),
        cl.PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT: lambda program: uint(False),
    },
)
_BUILD_ANSWERS: Table[Callable[[Program], bytes]] = Table(
    cl.INVALID_VALUE,
    {
        cl.PROGRAM_BUILD_STATUS: lambda program: sint(program.status),
        cl.PROGRAM_BUILD_OPTIONS: lambda program: text(program.options or ""),
        cl.PROGRAM_BUILD_LOG: lambda program: text(program.log),
        cl.PROGRAM_BINARY_TYPE: lambda program: uint(program.binary_type()),
        cl.PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE: lambda program: word(program.variable_bytes),
    },
)

counted("Program", programs)


@unlocked("clGetProgramInfo")
def get_info(handle: int, question: int, room: int, address: int) -> bytes:
    program = programs[handle]
    if question != cl.PROGRAM_BINARIES:
        return _ANSWERS[question](program)
    # The answer is the caller's own array of pointers, and the binary goes where it points.
    (target,) = host.read_words(address, 1) if address and room >= host.WORD.size else [0]
    host.write(target, _binary(program))
    return word(target)


@unlocked("clGetProgramBuildInfo")
def get_build_info(handle: int, device_handle: int, question: int) -> bytes:
    program = programs[handle]
    check_device(device_handle)
    return _BUILD_ANSWERS[question](program)


@entry("clCreateProgramWithSource")
def create_with_source(context_handle: int, strings: Handles, lengths_address: int) -> int:
    context = contexts[context_handle]
    strings = given(strings)
    require(all(strings))
    lengths = host.read_words(lengths_address, len(strings)) if lengths_address else None
    pieces = [
        bytes(host.view(address, length)).rstrip(b"\0") if length else host.read_string(address)
        for address, length in zip(strings, lengths or [0] * len(strings), strict=True)
    ]
    return Program(context, b"".join(pieces), None).publish(context)


@entry("clCreateProgramWithIL")
def create_with_il(context_handle: int, address: int, length: int) -> int:
    context = contexts[context_handle]
    require(device.info["IL_VERSION"], cl.INVALID_OPERATION)
    il = bytes(host.view(given(address), given(length)))
    try:
        return Program(context, None, None, il).publish(context)
    except spirv.Malformed as error:
        say(f"a program is not valid SPIR-V: {printable(str(error))}.")
        raise CLError(cl.INVALID_VALUE) from None


@entry("clSetProgramSpecializationConstant")
def specialize(handle: int, number: int, value: bytes | memoryview | int) -> None:
    program = programs[handle]
    require(device.info["IL_VERSION"], cl.INVALID_OPERATION)
    sizes = given(program.module, cl.INVALID_PROGRAM).constant_sizes
    require(number in sizes, cl.INVALID_SPEC_ID)
    data = b"" if isinstance(value, int) else bytes(value)
    require(len(data) == sizes[number])
    program.constants[number] = data


@entry("clCreateProgramWithBinary")
def create_with_binary(
    context_handle: int, devices: Handles, lengths: int, binaries: int, statuses: int
) -> int:
    context = contexts[context_handle]
    check_devices(given(devices))
    require(len(given(devices)) == 1, cl.INVALID_DEVICE)
    (length,), (address,) = host.read_words(given(lengths), 1), host.read_words(given(binaries), 1)
    try:
        recipe = binary.unpack(host.view(given(address), given(length)))
    except CLError as error:
        host.write(statuses, sint(error.code))
        raise
    host.write(statuses, sint(cl.SUCCESS))
    return Program(context, None, recipe).publish(context)


@entry("clBuildProgram")
def build(handle: int, devices: Handles, options: bytes | None, notify: int, data: int) -> None:
    program = _remakable(handle, devices, notify, data)
    if program.can_compile:
        status = program.from_source(BUILD, _decoded(options), {})
    else:
        recipe = given(program.recipe, cl.INVALID_OPERATION)
        if program.binary_type() in _LINKABLE:
            recipe = Recipe(recipe.units, "link")
        status = program.make(BUILD, recipe, _decoded(options))
    _notify(handle, notify, data)
    require(not status, status)


@entry("clCompileProgram")
def compile_program(
    handle: int,
    devices: Handles,
    options: bytes | None,
    headers: Handles,
    names_address: int,
    notify: int,
    data: int,
) -> None:
    program = _remakable(handle, devices, notify, data)
    require(headers is not None and bool(headers) == bool(names_address))
    require(program.can_compile, cl.INVALID_OPERATION)
    texts: dict[str, bytes] = {}
    if headers:
        for header, name in zip(headers, host.read_words(names_address, len(headers)), strict=True):
            source = programs[header].source or b""
            texts.setdefault(os.fsdecode(host.read_string(given(name))), source)
    status = program.from_source(COMPILE, _decoded(options), texts)
    _notify(handle, notify, data)
    require(not status, status)


@entry("clLinkProgram")
def link(
    context_handle: int,
    devices: Handles,
    options: bytes | None,
    inputs: Handles,
    notify: int,
    data: int,
    status_address: int,
) -> int:
    context = contexts[context_handle]
    check_devices(devices)
    require(notify or not data)
    parts = [programs[handle] for handle in given(inputs)]
    for part in parts:
        require(part.binary_type() in _LINKABLE, cl.INVALID_OPERATION)
        require(part.status != cl.BUILD_IN_PROGRESS, cl.INVALID_OPERATION)
    words = (_decoded(options) or "").split()
    library = "-create-library" in words
    require(library or "-enable-link-options" not in words, cl.INVALID_LINKER_OPTIONS)
    recipe = Recipe(
        tuple(unit for part in parts for unit in given(part.recipe).units),
        "library" if library else "link",
        " ".join(word for word in words if word not in _LIBRARY_OPTIONS),
    )
    program = Program(context, None, None)
    status = program.make(LINK, recipe, _decoded(options))
    require(status in (cl.SUCCESS, cl.LINK_PROGRAM_FAILURE), status)
    # A link that fails still gives a program, for the sake of its log.
    handle = program.publish(context)
    host.write(status_address, sint(status))
    _notify(handle, notify, data)
    return handle


def _remakable(handle: int, devices: Handles, notify: int, data: int) -> Program:
    program = programs[handle]
    check_devices(devices)
    require(notify or not data)
    require(not program.kernels and program.status != cl.BUILD_IN_PROGRESS, cl.INVALID_OPERATION)
    return program


def _decoded(options: bytes | None) -> str | None:
    return None if options is None else os.fsdecode(options)


def _notify(handle: int, notify: int, data: int) -> None:
    """Calls back before the build returns, since programs often pass data from their stack."""
    if notify:
        lock.release()
        try:
            host.function(notify, "uintptr_t", "uintptr_t")(handle, data)
        finally:
            lock.acquire()
