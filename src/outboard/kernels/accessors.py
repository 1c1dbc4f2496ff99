"""The names after `.` and `->` in a declaration, which libclang's tree does not give for vectors.

The tree has one kind of node for a swizzle and for an implicit cast. The nodes that are certainly
swizzles or members are paired, in order, with the accessors in the printed declaration. If none is
left over, each swizzle has its name and the other nodes are casts. If not, no lanes are known.
"""

import re

from outboard.kernels.syntax import Node

_ACCESSOR = re.compile(r"\b\d+\.[EFLQ]|(?<=[^\s{.])(?:\.|->)([A-Za-z_]\w*)")
"""The first alternative skips the end of a number such as `1.F`."""


class Accessors:
    def __init__(self) -> None:
        self.certain: list[Node] = []
        """Members and swizzles, each after those in its operand."""
        self.unsure: list[Node] = []
        """Each is an implicit cast of a vector, or a swizzle of all its lanes."""

    def resolve(self, printed: str) -> None:
        names = [name for name in _ACCESSOR.findall(printed) if name]
        pairs = list(zip(self.certain, names, strict=False))
        if len(names) == len(self.certain) and all(_fits(node, name) for node, name in pairs):
            for node, name in pairs:
                if node.kind == "lanes":
                    node.detail = _lanes(node, name)
            for node in self.unsure:
                node.kind = "cast"


def _fits(node: Node, name: str) -> bool:
    if node.kind == "lanes":
        return len(_lanes(node, name)) == node.type.lanes
    return node.kind == "member" and node.detail[0] == name


def _lanes(node: Node, name: str) -> list[int]:
    """Empty if the name is no swizzle."""
    operand = node.children[0].type
    count = (operand.element if operand.kind == "pointer" and operand.element else operand).lanes
    every = list(range(count + count % 2))
    half = len(every) // 2
    halves = {"lo": every[:half], "hi": every[half:], "even": every[::2], "odd": every[1::2]}
    if name in halves:
        return halves[name]
    if re.fullmatch("[sS][0-9a-fA-F]+", name):
        return [int(digit, 16) for digit in name[1:]]
    for letters in ("xyzw", "rgba"):
        if set(name) <= set(letters):
            return [letters.index(letter) for letter in name]
    return []
