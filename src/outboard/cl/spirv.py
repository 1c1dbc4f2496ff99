"""SPIR-V modules: their structure, their kernels' parameters, and their specialization constants.

This reads only what a driver needs. The member's compiler judges the rest.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from outboard.cl import constants as cl

_MAGIC = 0x07230203
_HEADER_WORDS = 5
_GREATEST_BOUND = 4_194_304

# Opcodes.
_NAME, _EXT_INST_IMPORT, _EXT_INST, _MEMORY_MODEL, _ENTRY_POINT = 5, 11, 12, 14, 15
_CAPABILITY, _INT, _FLOAT, _VECTOR, _IMAGE, _SAMPLER, _POINTER = 17, 21, 22, 23, 25, 26, 32
_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT = 48, 49, 50
_FUNCTION, _PARAMETER, _FUNCTION_END, _VARIABLE = 54, 55, 56, 59
_DECORATE, _GROUP_DECORATE, _CONTROL_BARRIER = 71, 74, 224
_TYPES = range(19, 39)
_CORE, _EXTENDED = range(512), range(4096, 8192)

# Operands.
_SPEC_ID, _BUILT_IN = 1, 11
_OPENCL_MEMORY, _CROSS_WORKGROUP, _PRINTF = 2, 5, 184
_FLOAT16, _FLOAT64, _GROUPS = 9, 10, 18
_SUB_GROUP_CAPABILITIES = {_GROUPS, *range(61, 69), *range(5568, 5571)}
_SUB_GROUP_BUILT_INS = range(36, 42)
_ADDRESSES = {
    0: cl.KERNEL_ARG_ADDRESS_CONSTANT,
    4: cl.KERNEL_ARG_ADDRESS_LOCAL,
    _CROSS_WORKGROUP: cl.KERNEL_ARG_ADDRESS_GLOBAL,
}
_ACCESSES = (
    cl.KERNEL_ARG_ACCESS_READ_ONLY,
    cl.KERNEL_ARG_ACCESS_WRITE_ONLY,
    cl.KERNEL_ARG_ACCESS_READ_WRITE,
)
_SCALARS = {
    _INT: {8: "char", 16: "short", 32: "int", 64: "long"},
    _FLOAT: {16: "half", 32: "float", 64: "double"},
}


class Malformed(ValueError):
    """The bytes are not a SPIR-V module for OpenCL."""


class Argument(NamedTuple):
    """A kernel's parameter, as clGetKernelArgInfo would describe it."""

    name: str
    type_name: str
    address: int = cl.KERNEL_ARG_ADDRESS_PRIVATE
    access: int = cl.KERNEL_ARG_ACCESS_NONE
    qualifiers: int = 0


class _Instruction(NamedTuple):
    at: int
    """The index of its first word."""
    opcode: int
    operands: tuple[int, ...]


def is_module(data: bytes) -> bool:
    return _MAGIC in (int.from_bytes(data[:4], "little"), int.from_bytes(data[:4], "big"))


class Module:
    def __init__(self, data: bytes) -> None:
        if not is_module(data) or len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
            raise Malformed("it has no SPIR-V header, or is not made of whole words")
        order = "<" if data[0] == _MAGIC & 0xFF else ">"
        self._words: tuple[int, ...] = struct.unpack(f"{order}{len(data) // 4}I", data)
        _, version, _, bound, reserved = self._words[:_HEADER_WORDS]
        if version & 0xFFFF00FF != 0x10000 or not 0 < bound <= _GREATEST_BOUND or reserved:
            raise Malformed("its header is damaged")
        instructions = list(self._instructions())
        self._by_opcode: defaultdict[int, list[_Instruction]] = defaultdict(list)
        for instruction in instructions:
            self._by_opcode[instruction.opcode].append(instruction)
        try:
            self._read(instructions)
        except (LookupError, ValueError):
            raise Malformed("an instruction is incomplete or misplaced, or names nothing") from None
        if [operands[1:] for operands in self._all(_MEMORY_MODEL)] != [(_OPENCL_MEMORY,)]:
            raise Malformed("it does not have OpenCL's memory model")

    def specialized(self, values: dict[int, bytes]) -> bytes:
        """The module with these values, by specialization id, as its constants' defaults."""
        words = list(self._words)
        for number, value in values.items():
            for at, opcode, _ in self._constants[number]:
                if opcode == _SPEC_CONSTANT:
                    padded = value.ljust(4, b"\0")
                    words[at + 3 : at + 3 + len(padded) // 4] = memoryview(padded).cast("I")
                else:
                    words[at] += (_SPEC_TRUE if any(value) else _SPEC_FALSE) - opcode
        return struct.pack(f"<{len(words)}I", *words)

    def _instructions(self) -> Iterator[_Instruction]:
        at = _HEADER_WORDS
        while at < len(self._words):
            length, opcode = divmod(self._words[at], 1 << 16)
            if not 0 < length <= len(self._words) - at:
                raise Malformed(f"the instruction at word {at} has an impossible length")
            if opcode not in _CORE and opcode not in _EXTENDED:
                raise Malformed(f"the instruction at word {at} has an impossible opcode")
            yield _Instruction(at, opcode, self._words[at + 1 : at + length])
            at += length

    def _all(self, opcode: int) -> list[tuple[int, ...]]:
        return [instruction.operands for instruction in self._by_opcode[opcode]]

    def _decorated(self, decoration: int) -> dict[int, int]:
        """The decoration's value, by the id that has it."""
        found = {each[0]: each[2] for each in self._all(_DECORATE) if each[1] == decoration}
        for group, *targets in self._all(_GROUP_DECORATE):
            found |= dict.fromkeys(targets, found[group]) if group in found else {}
        return found

    def _read(self, instructions: list[_Instruction]) -> None:
        self._types = {each.operands[0]: each for each in instructions if each.opcode in _TYPES}
        names = {each[0]: _string(each[1:]) for each in self._all(_NAME)}
        functions = _parameters_by_function(instructions)
        self.kernels = {
            _string(name): [
                self._argument(names.get(id_, ""), type_) for type_, id_ in functions[function]
            ]
            for _, function, *name in self._all(_ENTRY_POINT)
        }

        self._constants: defaultdict[int, list[_Instruction]] = defaultdict(list)
        self.constant_sizes: dict[int, int] = {}
        """The bytes that each specialization constant takes, by its id."""
        numbers = self._decorated(_SPEC_ID)
        for opcode in (_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT):
            for constant in self._by_opcode[opcode]:
                type_, id_, *value = constant.operands
                size = self._types[type_].operands[1] // 8 if opcode == _SPEC_CONSTANT else 1
                if opcode == _SPEC_CONSTANT and (size, len(value)) not in (
                    (1, 1),
                    (2, 1),
                    (4, 1),
                    (8, 2),
                ):
                    raise ValueError(id_)
                if id_ in numbers:
                    self._constants[numbers[id_]].append(constant)
                    if self.constant_sizes.setdefault(numbers[id_], size) != size:
                        raise ValueError(id_)

        capabilities = {capability for (capability,) in self._all(_CAPABILITY)}
        built_ins = self._decorated(_BUILT_IN).values()
        opencl = {
            id_ for id_, *name in self._all(_EXT_INST_IMPORT) if _string(name) == "OpenCL.std"
        }
        self.has_double = _FLOAT64 in capabilities
        self.has_half = _FLOAT16 in capabilities
        self.has_variables = any(each[2] == _CROSS_WORKGROUP for each in self._all(_VARIABLE))
        self.has_barrier = bool(self._all(_CONTROL_BARRIER))
        self.has_sub_groups = bool(capabilities & _SUB_GROUP_CAPABILITIES) or any(
            built_in in _SUB_GROUP_BUILT_INS for built_in in built_ins
        )
        self.prints = any(each[2] in opencl and each[3] == _PRINTF for each in self._all(_EXT_INST))

    def _argument(self, name: str, type_: int) -> Argument:
        _, opcode, operands = self._types[type_]
        if opcode == _IMAGE:
            return Argument(name, "image", cl.KERNEL_ARG_ADDRESS_GLOBAL, _ACCESSES[operands[8]])
        if opcode == _POINTER and operands[1] in _ADDRESSES:
            return Argument(name, f"{self._type_name(operands[2])}*", _ADDRESSES[operands[1]])
        # A pointer to private memory is a struct that is passed by value.
        return Argument(name, "sampler_t" if opcode == _SAMPLER else self._type_name(type_))

    def _type_name(self, type_: int) -> str:
        """Empty for all but scalars and vectors."""
        _, opcode, operands = self._types[type_]
        lanes = ""
        if opcode == _VECTOR:
            lanes = str(operands[2])
            _, opcode, operands = self._types[operands[1]]
        return _SCALARS[opcode][operands[1]] + lanes if opcode in _SCALARS else ""


def _parameters_by_function(instructions: list[_Instruction]) -> dict[int, list[tuple[int, ...]]]:
    """Each parameter is its type and its id."""
    functions: dict[int, list[tuple[int, ...]]] = {}
    inside: list[tuple[int, list[tuple[int, ...]]]] = []
    for _, opcode, operands in instructions:
        if opcode == _FUNCTION:
            inside.append((operands[1], []))
        elif opcode == _PARAMETER:
            inside[-1][1].append(operands)
        elif opcode == _FUNCTION_END:
            ((function, parameters),) = inside
            functions[function], inside = parameters, []
    if inside:
        raise ValueError("a function has no end")
    return functions


def _string(words: tuple[int, ...] | list[int]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode()
