"""A program's functions as plain trees, which is all that the summary needs to know of C."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from outboard.kernels.types import VOID, Type


class NotUnderstood(Exception):
    """The source is beyond the analysis. The message says what, and where."""


@dataclass(slots=True, eq=False)
class Node:
    """A statement or an expression.

    | kind | children | detail |
    | --- | --- | --- |
    | number | | its value |
    | data | operands, if any | (a value that is not followed, such as a float) |
    | variable | | its key |
    | constant | its initializer, if it has slots | |
    | cast, list, index, choice, block, if, switch, return | as in C | |
    | bits | a value | (the same bits as another type, as from `as_int`) |
    | unary, binary | as in C | the operator; `x++` and `x--` for the postfix ones |
    | lanes | a vector, or a pointer to one | the lanes chosen, or None if they are not known |
    | member | a struct, or a pointer to one | name, offset |
    | call | arguments | `Callee` |
    | declare | its initializer, if any | key, address space |
    | loop | start, test, step, body | whether the test comes first |
    | case | its value unless it is `default`, then its statement | |
    | break, continue | | |
    | shared, unsupported | whatever it holds | what it is, in words |
    """

    kind: str
    type: Type = VOID
    children: tuple["Node", ...] = ()
    detail: Any = None
    line: str = ""
    volatile: bool = False
    """Whether it names `volatile` memory that may be local."""

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += node.children

    def root(self) -> int | None:
        """The key of the variable that this lvalue is, or is a piece of."""
        node = self
        while node.kind in ("member", "lanes", "index") and node.children[0].type.kind != "pointer":
            node = node.children[0]
        return node.detail if node.kind == "variable" else None


class Callee(NamedTuple):
    name: str
    function: int | None
    """The key of its definition; None for a built-in function."""


class Parameter(NamedTuple):
    key: int
    name: str
    type: Type
    spelling: str


@dataclass(eq=False)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    body: Node

    def __post_init__(self) -> None:
        nodes = list(self.body.walk())
        self.callees: list[Callee] = [node.detail for node in nodes if node.kind == "call"]
        self.escaped = {n.children[0].root() for n in nodes if (n.kind, n.detail) == ("unary", "&")}
        """Variables whose address is taken, and which any store may therefore change."""


ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "&=", "|=", "^="})
STEPS = frozenset({"++", "--", "x++", "x--"})


def assigned(*nodes: Node) -> set[int | None]:
    """The keys of the variables that these may change by name."""
    return {
        node.children[0].root()
        for top in nodes
        for node in top.walk()
        if node.kind in ("unary", "binary") and node.detail in ASSIGNMENTS | STEPS
    }
