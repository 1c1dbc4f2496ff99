"""Building recipes with the real driver, and reading what it made of them."""

import os
import re
import signal
import struct
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Literal

from blake3 import blake3
from msgspec.structs import replace

from outboard.cl import constants as c
from outboard.cl import spirv, text
from outboard.cl.errors import error_name
from outboard.config.limits import KIB, MIB
from outboard.protocol.messages import NVIDIA, Built, Parameter, Recipe, Signature, Unit, encode
from outboard.worker import subgroups
from outboard.worker.native import Native, Refusal, link, native

_ARGUMENT_INFO = "-cl-kernel-arg-info"
_LONGEST_LOG = MIB
_IL_SECONDS = 20
"""Of processor time for a build from SPIR-V, and one more for each KiB of it."""
_SCALARS = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_SAMPLER_TYPE = re.compile(rb"typedef\s+(?:const\s+)?sampler_t\s+(\w+)")
_BUILT_IN_TYPE = re.compile(rf"(?:u|unsigned )?({'|'.join(_SCALARS)})(2|3|4|8|16)?")


class _Kernel(native.Kernel):  # type: ignore[misc]
    def __init__(self, program: Native, name: str) -> None:
        super().__init__(program, name)
        self._program = program  # Intel's driver ends a program that only its kernels hold.


def build(queue: Native, number: int, recipe: Recipe) -> tuple[Built, dict[str, Native]]:
    """The answer to a `Build`, and the program's kernels by name."""
    if not recipe.units or (recipe.stage in ("build", "compile") and len(recipe.units) > 1):
        raise Refusal(c.INVALID_VALUE, f"a recipe to {recipe.stage} has the wrong count of units")
    try:
        declared = {name: each for m in _modules(recipe) for name, each in m.kernels.items()}
    except spirv.Malformed as error:
        return Built(number, c.BUILD_PROGRAM_FAILURE, f"error: bad SPIR-V: {error}"), {}
    logs: list[str] = []
    try:
        with _bounded(recipe):
            if recipe.stage in ("compile", "library"):
                _make(queue, recipe, logs)
                return Built(number, 0, _join(logs)), {}
            program, kernels = _executable(queue, recipe, logs)
        samplers = _sampler_types(recipe)
        signatures = tuple(
            _signature(kernel, declared.get(name), queue.device, samplers)
            for name, kernel in kernels.items()
        )
    except native.Error as error:
        log = _join(logs) or f"{error.routine} failed: {error_name(error.code)}"
        return Built(number, error.code, log), {}
    variables = _variable_bytes(program, queue.device)
    stateful = bool(variables) and any(_may_have_variables(queue, unit) for unit in recipe.units)
    return Built(number, 0, _join(logs), signatures, stateful, variables), kernels


def may_print(recipe: Recipe) -> bool:
    """For a recipe that has been built."""
    units = [unit for unit in recipe.units if not spirv.is_module(unit.source)]
    texts = [each for u in units for each in (u.source, u.options.encode(), *u.headers.values())]
    return any(
        b"printf" in text.code(each) for each in texts if b"printf" in text.spliced(each)
    ) or any(module.prints for module in _modules(recipe))


@contextmanager
def _bounded(recipe: Recipe) -> Iterator[None]:
    """Drivers trust SPIR-V, and may loop for ever on a bad module. The timer ends the worker."""
    size = sum(len(unit.source) for unit in recipe.units if spirv.is_module(unit.source))
    signal.setitimer(signal.ITIMER_PROF, size and _IL_SECONDS + size / KIB)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _modules(recipe: Recipe) -> list[spirv.Module]:
    return [spirv.Module(unit.source) for unit in recipe.units if spirv.is_module(unit.source)]


def probe(queue: Native, names: tuple[str, ...], options: str) -> dict[str, int | None] | None:
    """The compiler's values for these macros. One that is defined but is no number counts as 1."""
    if not all(name.isascii() and name.isidentifier() for name in names):
        return None
    if not names:
        return {}
    if (values := _evaluate(queue, names, options, "{} + 0")) is not None:
        return values
    values = _evaluate(queue, names, options, "1")
    for name, value in (values or {}).items():
        if values and value:
            values.update(_evaluate(queue, (name,), options, "{} + 0") or {})
    return values


def _evaluate(
    queue: Native, names: tuple[str, ...], options: str, expression: str
) -> dict[str, int | None] | None:
    lines = ["__kernel void outboard_probe(__global long *outboard_out) {"]
    for index, name in enumerate(names):
        defined, value = f"outboard_out[{2 * index}]", f"outboard_out[{2 * index + 1}]"
        lines += [f"{defined} = 0;", f"#ifdef {name}"]
        lines += [f"{defined} = 1; {value} = (long)({expression.format(name)});", "#endif"]
    answer = bytearray(16 * len(names))
    try:
        program = _compile(queue, Unit("\n".join([*lines, "}"]).encode(), options), True, [])
        kernel = native.Kernel(program, "outboard_probe")
        out = native.Buffer(queue.context, c.MEM_WRITE_ONLY, len(answer))
        kernel.set_arg(0, out)
        native.enqueue_nd_range_kernel(queue, kernel, (1,), None)
        native._enqueue_read_buffer(queue, out, answer)
    except native.Error:
        return None
    pairs = zip(names, struct.iter_unpack("=qq", answer), strict=True)
    return {name: value if defined else None for name, (defined, value) in pairs}


def _executable(queue: Native, recipe: Recipe, logs: list[str]) -> tuple[Native, dict[str, Native]]:
    """Asked for argument info, NVIDIA's compiler fails on a kernel that has no parameters.

    Those then come from a build without it, and the others from one where each has a parameter.
    """
    try:
        program = _make(queue, recipe, logs)
        return program, _kernels(program)
    except (native.Error, Refusal):
        if queue.device.vendor_id != NVIDIA:
            raise
    logs.clear()
    kernels = _kernels(program := _make(queue, recipe, logs, info=""))
    bare = {name: kernel for name, kernel in kernels.items() if not kernel.num_args}
    if bare != kernels:
        prelude = "".join(f"#define {name}(none) {name}(int outboard_unused)\n" for name in bare)
        units = (replace(u, source=f"{prelude}#line 1\n".encode() + u.source) for u in recipe.units)
        logs.clear()
        kernels = _kernels(program := _make(queue, replace(recipe, units=tuple(units)), logs))
    return program, kernels | bare


def _make(queue: Native, recipe: Recipe, logs: list[str], info: str = _ARGUMENT_INFO) -> Native:
    programs = [_compile(queue, unit, recipe.stage == "build", logs, info) for unit in recipe.units]
    if recipe.stage in ("library", "link"):
        return _link(queue, programs, recipe, logs)
    return programs[0]


def _compile(queue: Native, unit: Unit, whole: bool, logs: list[str], info: str = "") -> Native:
    if spirv.is_module(unit.source):
        program = native._create_program_with_il(queue.context, unit.source)
    else:
        # A length of zero would tell the driver to look for a terminator.
        program = native._Program(queue.context, unit.source or b"\n")
    with _headers(unit.headers) as include:
        options = f"{include} {unit.options} {info}".strip().encode()
        try:
            (program._build if whole else program.compile)(options)
        finally:
            logs.append(_log(program, queue.device))
    return program


def _link(queue: Native, programs: list[Native], recipe: Recipe, logs: list[str]) -> Native:
    options = recipe.link_options
    if recipe.stage == "library" and "-create-library" not in options:
        options += " -create-library"
    # PoCL keeps argument info only if the linker is asked too, with an option that others refuse.
    if recipe.stage == "link" and queue.device.platform.name == "Portable Computing Language":
        options += f" {_ARGUMENT_INFO}"
    program, status = link(queue.context, programs, options.encode())
    if program:
        logs.append(_log(program, queue.device))
    if status:
        raise Refusal(status, _join(logs) or f"clLinkProgram failed: {error_name(status)}")
    return program


@contextmanager
def _headers(headers: dict[str, bytes]) -> Iterator[str]:
    """Work in a private folder that holds `headers`, and give the option that finds them.

    Drivers key their caches on the options, and not all of them on the headers. So the option
    names a relative folder, which is called after its contents.
    """
    if not headers:
        yield ""
        return
    name = blake3(encode(sorted(headers.items()))).hexdigest(16)
    with tempfile.TemporaryDirectory(prefix="outboard-") as folder, chdir(folder):
        for relative, content in headers.items():
            if os.path.isabs(relative) or ".." in PurePosixPath(relative).parts:
                raise Refusal(c.INVALID_VALUE, f"the header {relative!r} is not a relative path")
            path = Path(name, relative)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        yield f"-I {name}"


def _log(program: Native, device: Native) -> str:
    try:
        return str(program.get_build_info(device, c.PROGRAM_BUILD_LOG))
    except UnicodeDecodeError as error:  # A log quotes the source, whatever its encoding.
        return error.object.decode(errors="replace")
    except native.Error:
        return ""


def _join(logs: list[str]) -> str:
    return "\n".join(log for log in logs if log.strip())[:_LONGEST_LOG]


def _kernels(program: Native) -> dict[str, Native]:
    names = program.get_info(c.PROGRAM_KERNEL_NAMES)
    return {name: _Kernel(program, name) for name in names.split(";") if name}


def _variable_bytes(program: Native, device: Native) -> int:
    with suppress(native.Error):
        return int(program.get_build_info(device, c.PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE))
    return 0


def _may_have_variables(queue: Native, unit: Unit) -> bool:
    """Before OpenCL C 2.0 there are only constants, which some drivers count as variables."""
    if spirv.is_module(unit.source):
        return spirv.Module(unit.source).has_variables
    if "-cl-std=" in unit.options:
        return text.is_modern(unit.source, unit.options)
    return _is_modern_by_default(queue)


@cache
def _is_modern_by_default(queue: Native) -> bool:
    """The specification asks for 1.2, but PoCL 7 compiles as 3.0."""
    name = "__OPENCL_C_VERSION__"
    values = probe(queue, (name,), "")
    return values is None or (values[name] or 0) >= 200


def _sampler_types(recipe: Recipe) -> set[str]:
    """Argument info gives a typedef's own name, and no other sign that it is a sampler."""
    texts = (each for unit in recipe.units for each in (unit.source, *unit.headers.values()))
    return {"sampler_t"} | {name.decode() for each in texts for name in _SAMPLER_TYPE.findall(each)}


def _signature(
    kernel: Native, declared: list[spirv.Argument] | None, device: Native, samplers: set[str]
) -> Signature:
    """Drivers need not have argument info for SPIR-V, so its parameters come `declared`."""

    def ask(question: int) -> Native:
        return kernel.get_work_group_info(question, device)

    limit, required = ask(c.KERNEL_WORK_GROUP_SIZE), tuple(ask(c.KERNEL_COMPILE_WORK_GROUP_SIZE))
    arguments = declared or [_argument_info(kernel, index) for index in range(kernel.num_args)]
    return Signature(
        name=kernel.function_name,
        attributes=kernel.attributes,
        group_limit=limit,
        group_multiple=ask(c.KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
        required_group=required,
        local_memory=ask(c.KERNEL_LOCAL_MEM_SIZE),
        private_memory=ask(c.KERNEL_PRIVATE_MEM_SIZE),
        parameters=tuple(
            _parameter(kernel, index, argument, device, samplers)
            for index, argument in enumerate(arguments)
        ),
        sub_groups=subgroups.learn(kernel, device, limit, required)
        if _has_sub_groups(device)
        else None,
    )


def _has_sub_groups(device: Native) -> bool:
    with suppress(native.Error):
        return "_subgroups" in device.extensions or bool(device.max_num_sub_groups)
    return False


def _argument_info(kernel: Native, index: int) -> spirv.Argument:
    questions = ("NAME", "TYPE_NAME", "ADDRESS_QUALIFIER", "ACCESS_QUALIFIER", "TYPE_QUALIFIER")
    return spirv.Argument(
        *(kernel.get_arg_info(index, getattr(c, f"KERNEL_ARG_{q}")) for q in questions)
    )


def _parameter(
    kernel: Native, index: int, argument: spirv.Argument, device: Native, samplers: set[str]
) -> Parameter:
    name, type_name, address, access, qualifiers = argument
    kind: Literal["value", "buffer", "local", "image", "sampler"]
    if access != c.KERNEL_ARG_ACCESS_NONE:
        kind = "image"
    elif type_name in samplers:
        kind = "sampler"
    elif address == c.KERNEL_ARG_ADDRESS_PRIVATE:
        kind = "value"
    else:
        kind = "local" if address == c.KERNEL_ARG_ADDRESS_LOCAL else "buffer"
    size = _value_size(kernel, index, type_name, device) if kind == "value" else 0
    return Parameter(name, type_name, kind, address, access, qualifiers, size)


def _value_size(kernel: Native, index: int, type_name: str, device: Native) -> int:
    """Argument info has no sizes, so for a struct or a typedef, see which one the driver takes."""
    if match := _BUILT_IN_TYPE.fullmatch(type_name):
        lanes = int(match[2] or 1)
        return _SCALARS[match[1]] * (4 if lanes == 3 else lanes)

    def takes(size: int) -> bool:
        with suppress(native.Error):
            kernel._set_arg_buf(index, bytes(size))
            return True
        return False

    size = next(filter(takes, range(1, device.max_parameter_size + 1)), 0)
    return 0 if takes(size + 1) else size
