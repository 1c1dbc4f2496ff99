"""What a server keeps on nano's behalf: sources, build logs and signatures."""

import re

from outboard.cl import constants as c
from outboard.config.limits import KIB, SOURCE_BYTES
from outboard.protocol import messages as m
from outboard.protocol.nano import Answer, Ask, Compile, Subject, Takes, Text
from outboard.server.nano_files import Files

_SIZE_T, _TEXT = -1, 0
DEVICE_QUERIES = {
    **dict.fromkeys(("DEVICE_NAME", "DEVICE_VENDOR", "DEVICE_VERSION", "DRIVER_VERSION"), _TEXT),
    **dict.fromkeys(("DEVICE_OPENCL_C_VERSION", "DEVICE_EXTENSIONS"), _TEXT),
    **dict.fromkeys(("DEVICE_MAX_COMPUTE_UNITS", "DEVICE_MAX_CLOCK_FREQUENCY"), 4),
    **dict.fromkeys(("DEVICE_MAX_WORK_ITEM_DIMENSIONS", "DEVICE_ENDIAN_LITTLE"), 4),
    **dict.fromkeys(("DEVICE_MAX_WORK_GROUP_SIZE", "DEVICE_MAX_WORK_ITEM_SIZES"), _SIZE_T),
    **dict.fromkeys(("DEVICE_GLOBAL_MEM_SIZE", "DEVICE_LOCAL_MEM_SIZE"), 8),
    **dict.fromkeys(("DEVICE_MAX_MEM_ALLOC_SIZE", "DEVICE_TYPE"), 8),
}
"""The queries that nano can ask, with the bytes in each number of the answer."""

_QUERY_NAMES = {getattr(c, name): name for name in DEVICE_QUERIES}
_INCLUDE_OPTION = re.compile(r'(?:^|\s)-I\s*(?:"[^"]*"|\S+)')


class Answerer:
    def __init__(self, files: Files, size_t: int) -> None:
        self.description: m.Description | None = None
        self.files = files
        self._size_t = size_t
        self._sources: dict[int, bytes] = {}
        self._built: dict[int, m.Built] = {}

    def keep(self, text: Text) -> None:
        self._sources[text.program] = text.source
        if sum(len(source) + KIB for source in self._sources.values()) > SOURCE_BYTES:
            raise m.ProtocolError(f"its programs are past the limit of {SOURCE_BYTES} bytes")

    def learn(self, built: m.Built) -> None:
        if built.program in self._sources:
            self._built[built.program] = built

    def forget(self, program: int) -> None:
        self._sources.pop(program, None)
        self._built.pop(program, None)

    def build(self, command: Compile) -> m.Build:
        """Firmware has no files. Whatever its `-I` says, its `#include` means `--programs`."""
        if command.program not in self._sources:
            raise m.ProtocolError("it built a program that has no source")
        source = self._sources[command.program]
        options = _INCLUDE_OPTION.sub("", command.options.decode(errors="replace"))
        unit = m.Unit(source, options, self.files.headers(SOURCE_BYTES // 2 - len(source)))
        return m.Build(command.program, m.encode(m.Recipe((unit,))))

    def answer(self, question: Ask | Compile) -> Answer:
        if isinstance(question, Compile):
            built = self._built.get(question.program)
            return Answer(built.status if built else c.INVALID_PROGRAM, b"")
        if question.subject == Subject.DEVICE:
            return self._device(question.number)
        built = self._built.get(question.number)
        if question.subject == Subject.LOG:
            return Answer(0, (built.log if built else "").encode() + b"\0")
        if not built or built.status:
            return Answer(c.INVALID_PROGRAM_EXECUTABLE, b"")
        for kernel in built.kernels:
            if kernel.name == question.name:
                return Answer(0, b"".join(map(_parameter, kernel.parameters)))
        return Answer(c.INVALID_KERNEL_NAME, b"")

    def _device(self, query: int) -> Answer:
        name = _QUERY_NAMES.get(query)
        if not name or not self.description:
            return Answer(c.INVALID_VALUE, b"")
        value = self.description.info[name.removeprefix("DEVICE_")]
        if isinstance(value, str):
            return Answer(0, value.encode() + b"\0")
        width = self._size_t if DEVICE_QUERIES[name] == _SIZE_T else DEVICE_QUERIES[name]
        numbers = (min(n, 256**width - 1) for n in (value if isinstance(value, list) else [value]))
        return Answer(0, b"".join(number.to_bytes(width, "little") for number in numbers))


def _parameter(parameter: m.Parameter) -> bytes:
    # A value that is too large for nano gets a size that no argument of that type has.
    return bytes([Takes[parameter.kind.upper()], min(parameter.size, 255)])
