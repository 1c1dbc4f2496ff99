"""Say what each kernel in a file reads and writes, and whether a launch of it can be split."""

import argparse
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from outboard.config.limits import SOURCE_BYTES
from outboard.config.say import UserError, printable
from outboard.driver import sources
from outboard.kernels import options, types, wording
from outboard.kernels.summary import Summary
from outboard.kernels.syntax import NotUnderstood, Parameter
from outboard.protocol.analysis import Prove
from outboard.protocol.messages import (
    Argument,
    BufferArgument,
    ImageArgument,
    Range,
    SamplerArgument,
)

if TYPE_CHECKING:
    from outboard.kernels.program import Program

_SIDE = 256
"""The trial's size in each dimension, and the value of each integer that is not given."""

_GROUPS = {1: (16,), 2: (16, 16), 3: (4, 4, 4)}
_BUFFER_BYTES = 1 << 32
_DEVICE_MACROS = {"cl_khr_fp64": 1, "__OPENCL_VERSION__": 300, "__OPENCL_C_VERSION__": 120}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Whether a launch splits depends on its sizes and arguments, so each kernel is given a "
        f"trial launch: {_SIDE} work-items in each dimension, and {_SIDE} for each integer."
    )
    add = parser.add_argument
    add("file", metavar="FILE.cl", type=Path)
    add("--kernel", metavar="NAME", help="only this kernel")
    add("-D", dest="defines", metavar="NAME[=VALUE]", action="append", default=[], help="a macro")
    add("-I", dest="folders", metavar="FOLDER", action="append", default=[], help="of headers")
    add("--std", metavar="CL1.2", default="CL1.2", help="the version of OpenCL C")
    add("--size", metavar="X[,Y[,Z]]", type=_range, help="the trial's global size")
    add("--group", metavar="X[,Y[,Z]]", type=_range, help="the trial's work-group size")
    add("--set", metavar="NAME=N", type=_setting, action="append", default=[], help="an argument")


def _range(text: str) -> Range:
    words = text.lower().replace("x", ",").split(",")
    if len(words) > 3 or not all(
        word.strip().isdecimal() and 0 < int(word) < 1 << 32 for word in words
    ):
        raise argparse.ArgumentTypeError("give one to three positive numbers, such as 1024,768")
    return tuple(map(int, words))


def _setting(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), int(value, 0)
    except ValueError:
        raise argparse.ArgumentTypeError("give a name and an integer, such as n=1024") from None


def run(arguments: argparse.Namespace) -> int:
    program = _parse(arguments)
    names = list(program.kernels)
    if not names:
        raise UserError(
            f"{arguments.file} has no kernel. If a macro hides it, define that with -D."
        )
    if arguments.kernel:
        if arguments.kernel not in names:
            raise UserError(f"no kernel is called {arguments.kernel}. Try: {', '.join(names)}.")
        names = [arguments.kernel]
    summaries = {name: program.summary(name) for name in names}
    given = dict(arguments.set)
    integers = {p.name for s in summaries.values() for p in s.parameters if p.type.kind == "int"}
    if unknown := given.keys() - integers:
        raise UserError(f"no kernel has an integer parameter called {min(unknown)}.")
    if arguments.size and arguments.group and len(arguments.size) != len(arguments.group):
        raise UserError("--size and --group must have the same number of dimensions.")

    for number, (name, summary) in enumerate(summaries.items()):
        summary.simplify()
        print("\n" * bool(number) + name)
        for label, text in (*_accesses(summary), *_trial(summary, arguments, given)):
            print(f"  {label:<7}{text}")
    return 0


def _parse(arguments: argparse.Namespace) -> "Program":
    try:
        from outboard.kernels.program import Program
    except ImportError:
        raise UserError("explain needs libclang. Run `pip install libclang-ng islpy`.") from None
    with arguments.file.open("rb") as file:
        source = file.read(SOURCE_BYTES + 1)
    flags = [f"-cl-std={arguments.std.upper()}", *(f"-D{macro}" for macro in arguments.defines)]
    for folder in (arguments.file.parent, *arguments.folders):
        flags += ("-I", os.fspath(folder))
    try:
        unit = sources.gather(source, shlex.join(flags), {})
        return Program(unit, [{n: _DEVICE_MACROS.get(n) for n in options.wanted_macros(unit)}])
    except sources.TooLarge:
        raise UserError(f"{arguments.file} is past the limit of {SOURCE_BYTES} bytes.") from None
    except NotUnderstood as error:
        reason = printable(str(error)).rstrip(".")
        raise UserError(f"{arguments.file}: {reason}. Its kernels would run whole.") from None


def _accesses(summary: Summary) -> Iterator[tuple[str, str]]:
    for label in ("reads", "writes"):
        places = {
            wording.place(summary, touch, parameter): touch.line
            for touch in summary.touches
            if touch.writes == (label == "writes")
            for parameter in summary.targets(touch)
        }
        for text in [f"{place}  ({line})" for place, line in places.items()] or ["nothing"]:
            yield label, text
            label = ""


def _trial(
    summary: Summary, arguments: argparse.Namespace, given: dict[str, int]
) -> Iterator[tuple[str, str]]:
    from outboard.kernels.proof import prove

    if summary.obstacle:
        yield "split", f"never: {summary.obstacle}"
        return
    size = arguments.size or (_SIDE,) * (len(arguments.group or ()) or wording.dimensions(summary))
    group = arguments.group or (_GROUPS[len(size)] if summary.sees_group else None)
    values = tuple(_argument(i, p, given, size) for i, p in enumerate(summary.parameters))
    proof = prove(summary, Prove(0, "", values, None, size, group, (0.5, 0.5)))

    facts = [f"size {_times(size)}", *([f"groups of {_times(group)}"] if group else [])]
    deciding = (summary.parameters[index] for index in summary.outline().deciding)
    facts += (f"{p.name} = {given.get(p.name, _SIDE)}" for p in deciding if p.type.kind == "int")
    yield "trial", ", ".join(facts)
    if proof.parts:
        axis = next(axis for axis, start in enumerate(proof.parts[1].offset) if start)
        yield "split", f"yes, along dimension {axis}"
    else:
        yield "split", f"no: {proof.obstacle}"


def _times(size: Range) -> str:
    return "x".join(map(str, size))


def _argument(index: int, parameter: Parameter, given: dict[str, int], size: Range) -> Argument:
    type_ = parameter.type
    if type_.kind == "pointer":
        return _SIDE if type_.space == types.LOCAL else BufferArgument(index, 0, _BUFFER_BYTES)
    if type_.kind == "image":
        width, height, depth = (*size, 1, 1)[:3]
        return ImageArgument(index, 0, 4 * width * height * depth, 0, 0, 0, (width, height, depth))
    if "sampler_t" in parameter.spelling:
        return SamplerArgument(False, 0, 0)
    value = bytearray(type_.size)
    for offset, length, _ in type_.slots:
        number = given.get(parameter.name, _SIDE) % (1 << 8 * length)
        value[offset : offset + length] = number.to_bytes(length, "little")
    return bytes(value)
