"""Following a kernel's statements, each once, to make its summary."""

from dataclasses import dataclass, field

from outboard.kernels import builtins, terms, types
from outboard.kernels.arithmetic import convert
from outboard.kernels.expressions import Expressions
from outboard.kernels.paths import Path, join
from outboard.kernels.summary import NO_ARGUMENT, Loop, Summary, Touch
from outboard.kernels.syntax import Function, Node, NotUnderstood, Parameter, assigned
from outboard.kernels.terms import FALSE, ONE, ZERO, Bounds, Term, const, make, negate
from outboard.kernels.types import Type, Value

_RESULT = -1
"""The key of the variable that a `return` sets."""


def summarise(kernel: Function, functions: dict[int, Function], address_bits: int) -> Summary:
    summary = Summary(kernel.parameters)
    summary.sees_group = any(p.type.space == types.LOCAL for p in kernel.parameters)
    arguments = [_argument(index, parameter) for index, parameter in enumerate(kernel.parameters)]
    try:
        walk = _Statements(summary, functions, address_bits)
        walk.enter(kernel, arguments, types.VOID)
        summary.steering = walk.steering.parameters()
        return summary
    except NotUnderstood as error:
        obstacle = str(error)
    except RecursionError:
        obstacle = f"{kernel.body.line}: the kernel nests too deeply to follow"
    anything = [
        Touch(writes, terms.unknown(), terms.unknown(), ONE, (), False, kernel.body.line)
        for writes in (False, True)
    ]
    return Summary(kernel.parameters, anything, sees_group=True, obstacle=obstacle)


def _argument(index: int, parameter: Parameter) -> Value:
    type_ = parameter.type
    if type_.kind == "pointer":
        return NO_ARGUMENT if type_.space == types.LOCAL else const(index), ZERO
    if type_.kind == "image":
        return (const(index),)
    return tuple(
        make("argument", data=(index, slot)) if slot.size else terms.unknown()
        for slot in type_.slots
    )


@dataclass
class _Frame:
    """One call, and the paths that wait at the targets of its jumps."""

    function: Function
    result: Type
    returns: list[Path] = field(default_factory=list)
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)
    returns_from_loop: bool = False


class _Statements(Expressions):
    def __init__(self, summary: Summary, functions: dict[int, Function], address_bits: int) -> None:
        super().__init__(summary, address_bits)
        self._functions = functions
        self._frames: list[_Frame] = []
        self._types: dict[int, Type] = {}

    def call(self, node: Node, arguments: list[Value]) -> Value:
        if node.detail.function is None:
            return builtins.call(self, node, arguments)
        function = self._functions.get(node.detail.function)
        if (
            function is None
            or len(arguments) != len(function.parameters)
            or any(frame.function is function for frame in self._frames)
        ):
            raise NotUnderstood(f"{node.line}: this call of {node.detail.name} is not understood")
        given = zip(arguments, node.children, function.parameters, strict=True)
        return self.enter(function, [convert(a, c.type, p.type) for a, c, p in given], node.type)

    def enter(self, function: Function, arguments: list[Value], result: Type) -> Value:
        caller, frame = self.path, _Frame(function, result)
        self._frames.append(frame)
        self.path = Path(caller.guard, {_RESULT: result.unknown()})
        for parameter, value in zip(function.parameters, arguments, strict=True):
            self._declare(parameter.key, parameter.type, value)
        self._run(function.body)
        value = join(self.path, reversed(frame.returns)).variables[_RESULT]
        self._frames.pop()
        self.path = caller
        return result.unknown() if frame.returns_from_loop else value

    def _declare(self, key: int, type_: Type, value: Value) -> None:
        if type_.slots and key not in self._frames[-1].function.escaped:
            self.path.variables[key] = value
            self._types[key] = type_

    def _run(self, *nodes: Node) -> Value:
        frame = self._frames[-1]
        for node in nodes:
            match node.kind:
                case "block":
                    self._run(*node.children)
                case "declare":
                    self._declaration(node, *node.detail)
                case "if":
                    self._if(*node.children)
                case "loop":
                    self._loop(*node.children, test_first=node.detail)
                case "switch":
                    self._switch(*node.children)
                case "break":
                    self._jump(frame.breaks)
                case "continue":
                    self._jump(frame.continues)
                case "return":
                    for child in node.children:
                        value = self.converted(child, frame.result)
                        self.path.variables[_RESULT] = value
                    self._jump(frame.returns)
                case _:
                    self.value(node)
        return ()

    def _jump(self, target: list[Path]) -> None:
        target.append(self.path)
        self.path = self.path.given(FALSE)

    def _declaration(self, node: Node, key: int, space: int) -> None:
        value = node.type.unknown()
        for child in node.children:
            value = self.converted(child, node.type)
        if space == types.LOCAL:
            self.summary.sees_group = True
            self.local.add(key)
        else:
            self._declare(key, node.type, value)

    def _if(self, test: Node, then: Node, *otherwise: Node) -> None:
        self.branch(self.test(test), lambda: self._run(then), lambda: self._run(*otherwise))

    def _switch(self, subject: Node, body: Node) -> None:
        frame = self._frames[-1]
        value = self.integer(subject)
        self.count("branch")
        steps: list[Node | Term | None] = []
        for node in body.children if body.kind == "block" else (body,):
            while node.kind == "case":
                *label, node = node.children
                if len(label) > 1:
                    raise NotUnderstood(f"{node.line}: a range of cases is not understood")
                steps.append(
                    terms.equal(value, self.converted(label[0], subject.type)[0]) if label else None
                )
            steps.append(node)
        unmatched = terms.every(negate(step) for step in steps if isinstance(step, Term))

        before, outer, returned = self.path, frame.breaks, self._jumps()
        frame.breaks = [] if None in steps else [before.given(unmatched)]
        self.path = before.given(FALSE)
        for step in steps:
            if isinstance(step, Node):
                self._run(step)
            else:
                self.path = join(before.given(step or unmatched), [self.path])
        self.path, frame.breaks = join(self.path, frame.breaks), outer
        if self._jumps() == returned:
            self.path = Path(before.guard, self.path.variables)

    def _jumps(self) -> int:
        return len(self._frames[-1].returns) + len(self._frames[-1].continues)

    def _loop(self, start: Node, test: Node, step: Node, body: Node, *, test_first: bool) -> None:
        """Follow one iteration that stands for all, then see how its variables depend on which."""
        self._run(start)
        frame, before = self._frames[-1], self.path
        outer, returned = (frame.breaks, frame.continues), len(frame.returns)
        frame.breaks, frame.continues = [], []
        counter = terms.fresh("counter")
        reached = make("reached", counter)
        carried = {
            key: tuple(terms.fresh("carried", slot.bounds) for slot in self._types[key].slots)
            for key in sorted(before.variables.keys() & assigned(test, step, body))
        }
        self.path = Path((*before.guard, reached), before.variables | carried)
        depth = len(self.path.guard)

        if test_first:
            self._leave_unless(test)
        self._run(body)
        self.path = join(self.path, reversed(frame.continues))
        self._run(step)
        if not test_first:
            self._leave_unless(test)

        again, nexts = self.path.guard[depth:], {}
        for key, tops in carried.items():
            for top, first, last in zip(
                tops, before.variables[key], self.path.variables[key], strict=True
            ):
                nexts[top] = last
                self.steering.updates[top] = first, last
                if (stride := _stride(last, top, counter)) is ZERO:
                    top.operands = (first,)
                elif stride is not None:
                    top.operands = (terms.wrap(first + stride * counter, top.data, modular=False),)
        self.steering.note(again, before.guard, unique=True)
        self.summary.loops[counter] = Loop(again, _depends_on_data(again, nexts))

        left = join(self.path.given(FALSE), reversed(frame.breaks))
        leaves = terms.every((reached, *left.guard[depth:]))
        self.path = Path(before.guard, dict(before.variables))
        for key in carried:
            self.path.variables[key] = tuple(
                term if term.newest < counter.newest else make("after", leaves, term)
                for term in left.variables[key]
            )
        if len(frame.returns) > returned:
            frame.returns_from_loop = True
            self.path = self.path.given(terms.maybe())
        frame.breaks, frame.continues = outer

    def _leave_unless(self, test: Node) -> None:
        condition = self.test(test)
        self.count("branch")
        self._frames[-1].breaks.append(self.path.given(negate(condition)))
        self.path = self.path.given(condition)


def _stride(last: Term, top: Term, counter: Term) -> Term | None:
    """What each iteration adds to a variable that goes from `top` to `last`, if always the same."""
    if last is top:
        return ZERO
    operands = last.operands
    if last.op == "wrap" and _span(last.data[0]) >= _span(top.data):
        return _stride(operands[0], top, counter)
    if last.op == "select":
        stride = _stride(operands[1], top, counter)
        return stride if stride and stride is _stride(operands[2], top, counter) else None
    if last.op in ("+", "-"):
        moving, fixed = operands
        if last.op == "+" and moving.newest < counter.newest:
            moving, fixed = fixed, moving
        if fixed.newest < counter.newest and (stride := _stride(moving, top, counter)):
            return stride + fixed if last.op == "+" else stride - fixed
    return None


def _span(bounds: Bounds) -> int:
    return bounds[1] - bounds[0]


def _depends_on_data(again: tuple[Term, ...], nexts: dict[Term, Term]) -> bool:
    tested = list(terms.reachable(again))
    updates = terms.reachable(nexts[term] for term in tested if term in nexts)
    return any(term.op in ("unknown", "maybe") for term in (*tested, *updates))
