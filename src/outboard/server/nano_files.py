"""The `--programs` folder, which is all of the server's files that firmware can name."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from outboard.cl import constants as c
from outboard.config.limits import CHUNK_BYTES, KIB
from outboard.protocol import messages as m
from outboard.protocol.nano import Answer, Load
from outboard.server import identity

_PROGRAM_SUFFIXES = (".cl", ".h")


class Files:
    """Each is read when it is asked for, so it can change without a restart or new firmware."""

    def __init__(self, folder: Path | None, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._say = say

    def headers(self, room: int) -> dict[str, bytes]:
        if not (folder := self._folder):
            return {}
        found = (path for path in folder.rglob("*") if path.suffix in _PROGRAM_SUFFIXES)
        files = [path for path in found if self._allows(folder, path)]
        if sum(file.stat().st_size + KIB for file in files) > room:
            raise m.ProtocolError(f"{folder} is past the limit of {room} bytes on programs")
        return {str(file.relative_to(folder)): file.read_bytes() for file in files}

    def load(self, command: Load) -> tuple[Answer, "Contents | None"]:
        name = os.fsdecode(command.name)
        if not (folder := self._folder):
            self._say(f"it asked for {name!r}, but the server has no --programs")
        elif name.startswith("/") or any(part.startswith(".") for part in Path(name).parts):
            self._say(f"{name!r} is refused: it is hidden, or not relative to {folder}")
        elif self._allows(folder, folder / name):
            try:
                file = (folder / name).open("rb")
            except OSError as error:
                self._say(f"{name!r} cannot be read: {error.strerror}")
            else:
                if 0 < (size := os.fstat(file.fileno()).st_size) < 1 << 32:
                    return Answer(0, size.to_bytes(4, "little")), Contents(file, size)
                file.close()
                self._say(f"{name!r} has {size} bytes, and a buffer has from 1 byte to under 4 GiB")
                return Answer(c.INVALID_BUFFER_SIZE, b""), None
        return Answer(c.INVALID_VALUE, b""), None

    def _allows(self, folder: Path, path: Path) -> bool:
        if not os.path.isfile(path):
            reason = "is not a file"
        elif not path.resolve().is_relative_to(folder.resolve()):
            reason = f"is a link that leads out of {folder}. Copy the file in"
        elif path.resolve().is_relative_to(identity.folder().resolve()):
            reason = "holds the server's secrets"
        else:
            return True
        self._say(f"{str(path)!r} {reason}")
        return False


class Contents:
    """An open file, which becomes a worker's commands no faster than the worker takes them."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size
        self._starts = range(0, size, CHUNK_BYTES)
        self.count = 1 + len(self._starts)
        """How many commands it becomes."""

    def commands(self, buffer: int) -> Iterator[m.Allocate | m.Write]:
        with self._file as file:
            yield m.Allocate(buffer, self._size)
            for start in self._starts:
                end = min(start + CHUNK_BYTES, self._size)
                if len(data := file.read(end - start)) < end - start:
                    raise OSError(f"{file.name} shrank while it was being read")
                yield m.Write(buffer, (start, end), data)
