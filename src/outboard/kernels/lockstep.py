"""Whether a kernel may rely on the work-items of a group running in lock-step, as a GPU's do.

There are two signs: it uses `volatile local` memory, or it has a barrier that only some work-items
of a group may reach. A value is *divergent* unless it is known to be the same throughout a group.
"""

import re

from outboard.kernels import types
from outboard.kernels.syntax import ASSIGNMENTS, STEPS, Function, Node

_BARRIER = re.compile(r"barrier|work_group_\w+|wait_group_events|async_work_group\w+")
_DIVERGENT = re.compile(r"get_(global|local)_(linear_)?id|\w*sub_group\w*|atom\w+|\w*shuffle\w*")
_UNIFORM = re.compile(r"work_group_(all|any|broadcast|reduce_\w+)")
_SHARED = (types.GLOBAL, types.LOCAL, types.CONSTANT)


def relies_on_lockstep(functions: dict[int, Function]) -> bool:
    """`functions` holds a kernel and all that it calls."""
    nodes = [node for function in functions.values() for node in function.body.walk()]
    # Atomics take the address of volatile memory, and need no lock-step.
    addressed = {node.children[0] for node in nodes if (node.kind, node.detail) == ("unary", "&")}
    if any(node.volatile and node.type.kind != "array" and node not in addressed for node in nodes):
        return True
    if not any(node.kind == "call" and _BARRIER.fullmatch(node.detail.name) for node in nodes):
        return False
    if any(node.kind == "unsupported" for node in nodes):
        return True
    return _Divergence(functions).has_divergent_barrier()


class _Divergence:
    """Marks variables and functions as divergent, until a pass over the code finds no more."""

    def __init__(self, functions: dict[int, Function]) -> None:
        self._functions = functions
        self._marks: set[object] = set()
        """Keys of variables, and pairs of a fact and the function or loop that it is true of."""

    def has_divergent_barrier(self) -> bool:
        for function in self._functions.values():
            self._marks |= function.escaped - {None}
        known = -1
        while known < len(self._marks):
            known = len(self._marks)
            for function in self._functions.values():
                self._function, self._returned = function, False
                self._visit(function.body, ("called", function) in self._marks, None)
        return "barrier" in self._marks

    def _visit(self, node: Node, partial: bool, loop: Node | None) -> bool:
        """Whether its value is divergent. `partial` is whether only some work-items get here."""
        partial |= self._returned
        if node.kind in ("loop", "switch"):
            self._visit_loop(node, partial, loop)
            return False
        if node.kind in ("if", "choice") or (node.kind, node.detail) in _SHORT_CIRCUITS:
            test = self._visit(node.children[0], partial, loop)
            return any([test, *(self._visit(c, partial or test, loop) for c in node.children[1:])])

        operands = [self._visit(child, partial, loop) for child in node.children]
        divergent = any(operands)
        match node.kind:
            case "variable":
                return node.detail in self._marks
            case "declare" if divergent:
                self._marks.add(node.detail[0])
            case "unary" | "binary" if node.detail in ASSIGNMENTS | STEPS:
                if divergent or partial:
                    self._marks.add(node.children[0].root())
            case "return":
                if divergent or partial:
                    self._marks.add(("result", self._function))
                if partial:
                    self._returned = True
            case "break" | "continue" if partial:
                self._marks.add(("left", loop))
            case "call":
                return self._visit_call(node, operands, partial)
        return divergent or _reads_private_memory(node)

    def _visit_loop(self, node: Node, partial: bool, outer: Node | None) -> None:
        if node.kind == "switch":
            subject, body = node.children
            partial |= self._visit(subject, partial, outer) or ("left", node) in self._marks
            self._visit(body, partial, node)
            if partial and any(inner.kind == "continue" for inner in body.walk()):
                self._marks.add(("left", outer))
            return
        start, test, step, body = node.children
        self._visit(start, partial, outer)
        partial |= ("left", node) in self._marks
        divergent, returned = self._visit(test, partial, node), self._returned
        self._visit(body, partial, node)
        self._visit(step, partial, node)
        if divergent or self._returned != returned:
            self._marks.add(("left", node))

    def _visit_call(self, node: Node, operands: list[bool], partial: bool) -> bool:
        name = node.detail.name
        if function := self._functions.get(node.detail.function):
            if partial:
                self._marks.add(("called", function))
            given = zip(function.parameters, operands, strict=False)
            self._marks.update(parameter.key for parameter, divergent in given if divergent)
            return ("result", function) in self._marks
        if partial and _BARRIER.fullmatch(name):
            self._marks.add("barrier")
        if _UNIFORM.fullmatch(name):
            return False
        private = any(map(_points_to_private_memory, node.children))
        return any(operands) or private or bool(_DIVERGENT.fullmatch(name)) or "scan" in name


_SHORT_CIRCUITS = (("binary", "&&"), ("binary", "||"))


def _points_to_private_memory(node: Node) -> bool:
    return node.type.kind == "pointer" and node.type.space not in _SHARED


def _reads_private_memory(node: Node) -> bool:
    """Stores through pointers are not followed, so what is loaded through one may differ."""
    loads = node.kind in ("index", "member", "lanes") or (node.kind, node.detail) == ("unary", "*")
    return loads and any(map(_points_to_private_memory, node.children))
