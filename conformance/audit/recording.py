"""A recording: a folder for each program, with its recipe, its launches and a few samples.

Run as a script, this stands in for the Python of Outboard's processes, and makes a worker record.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard
from blake3 import blake3

from outboard.protocol import messages as m
from outboard.worker import loader

_SAMPLED = (1, 2, 10, 100)
"""Which of a kernel's launches are kept with the contents of their buffers."""
_LARGEST_SAMPLE = 1 << 29


class _Sample(msgspec.Struct):
    launch: m.Launch
    """Its buffers are numbered by their place in `contents`."""
    contents: list[bytes]
    """Each buffer, just before the launch."""


def recipe(program: Path) -> m.Recipe:
    return m.decode_recipe((program / "recipe").read_bytes())


def launches(program: Path) -> Counter[m.Launch]:
    lines = (program / "launches").read_bytes().splitlines()
    return Counter(m.decode_commands(bytes.fromhex(line.decode()))[0] for line in lines)


def samples(program: Path) -> Iterator[tuple[str, m.Launch, list[Any]]]:
    """Each one's name, its launch, and its buffers as arrays of bytes."""
    for path in sorted(program.glob("*.sample")):
        sample = msgspec.msgpack.decode(zstandard.decompress(path.read_bytes()), type=_Sample)
        yield path.stem, sample.launch, [np.frombuffer(held, np.uint8) for held in sample.contents]


def _record(folder: Path) -> None:
    """Wrap the worker's builds and launches."""
    from outboard.worker import compiler, transfers
    from outboard.worker.kernel import Kernel

    build, launch = compiler.build, Kernel.launch
    recipes: dict[int, tuple[Path, bytes]] = {}
    counts: Counter[tuple[Path, str]] = Counter()

    def recorded_build(queue: Any, number: int, recipe: m.Recipe) -> Any:
        encoded = m.encode(recipe)
        recipes[number] = folder / blake3(encoded).hexdigest(8), encoded
        return build(queue, number, recipe)

    def recorded_launch(kernel: Kernel, command: m.Launch, *, timed: bool) -> Any:
        (program, encoded), memory = recipes[command.program], kernel._memory
        if not program.exists():
            program.mkdir()
            (program / "recipe").write_bytes(encoded)
        numbers, renumbered = _renumbered(command)
        with (program / "launches").open("a") as file:
            print(m.encode([renumbered]).hex(), file=file)
        counts[program, command.kernel] += 1
        count = counts[program, command.kernel]
        sizes = [memory.find(number, 0, 0).size for number in numbers]
        if count in _SAMPLED and sum(sizes) <= _LARGEST_SAMPLE:
            contents: list[Any] = [bytearray(size) for size in sizes]
            for number, held in zip(numbers, contents, strict=True):
                transfers.read(memory, number, (0, len(held)), held).wait()
            sample = msgspec.msgpack.encode(_Sample(renumbered, contents))
            (program / f"{command.kernel}.{count}.sample").write_bytes(zstandard.compress(sample))
        return launch(kernel, command, timed=timed)

    compiler.build, Kernel.launch = recorded_build, recorded_launch


def _renumbered(launch: m.Launch) -> tuple[list[int], m.Launch]:
    """Its buffers' numbers, and itself with each buffer named by its place among those."""
    numbers: list[int] = []
    arguments = []
    for argument in launch.arguments:
        if isinstance(argument, m.BufferArgument | m.ImageArgument):
            if argument.buffer not in numbers:
                numbers.append(argument.buffer)
            argument = msgspec.structs.replace(argument, buffer=numbers.index(argument.buffer))
        arguments.append(argument)
    return numbers, msgspec.structs.replace(launch, program=0, arguments=tuple(arguments))


if __name__ == "__main__":
    prepare = loader.prepare

    def prepare_and_record(device: str | None) -> None:
        prepare(device)  # Only now may the driver be loaded.
        _record(Path(os.environ["AUDIT_FOLDER"]))

    loader.prepare = prepare_and_record
    code, *arguments = sys.argv[sys.argv.index("-c") + 1 :]
    sys.argv = ["-c", *arguments]
    exec(code, {})
