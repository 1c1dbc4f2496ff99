"""A summary in words, for people."""

from outboard.kernels.summary import Summary, Touch
from outboard.kernels.terms import Term, const, reachable

_LONGEST = 200
_RANKS = {"|": 0, "^": 1, "&": 2, "<<": 3, ">>": 3, "+": 4, "-": 4, "*": 5, "/": 5, "%": 5}


def place(summary: Summary, touch: Touch, parameter: int) -> str:
    """Such as `a[global_id(1) * n + i1]`. Loop counters are i1, i2 and so on, and data is `?`."""
    name, type_ = summary.parameters[parameter].name, summary.parameters[parameter].type
    if type_.kind == "image" or not type_.stride:
        return name
    offset = touch.offset.operands[0] if touch.offset.op == "wrap" else touch.offset
    if offset.op == "const" and offset.data % type_.stride == 0:
        return f"{name}[{offset.data // type_.stride}]"
    if type_.stride == 1:
        return f"{name}[{_Wording(summary).text(offset)}]"
    if offset.op == "*" and offset.operands[1] is const(type_.stride):
        return f"{name}[{_Wording(summary).text(offset.operands[0])}]"
    return f"{name}, at byte {_Wording(summary).text(offset)}"


def dimensions(summary: Summary) -> int:
    """How many dimensions the kernel seems to be written for."""
    return 1 + max((term.data[1] for term in summary.terms() if term.op == "range"), default=0)


class _Wording:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._counters = sorted(summary.loops, key=lambda counter: counter.newest)
        self._said: dict[tuple[Term, int], str] = {}

    def text(self, term: Term) -> str:
        return "..." if sum(1 for _ in reachable([term])) > _LONGEST else self._text(term, 0)

    def _text(self, term: Term, rank: int) -> str:
        if (term, rank) not in self._said:
            text = self._new_text(term, rank)
            self._said[term, rank] = text if len(text) <= _LONGEST else "..."
        return self._said[term, rank]

    def _new_text(self, term: Term, rank: int) -> str:
        operands = term.operands
        match term.op:
            case "const":
                return str(term.data)
            case "argument":
                parameter = self._summary.parameters[term.data[0]]
                whole = parameter.type.kind == "int"
                return parameter.name if whole else f"{parameter.name}@{term.data[1].offset}"
            case "range":
                return "{}({})".format(*term.data)
            case "counter":
                return f"i{self._counters.index(term) + 1}"
            case "wrap" | "carried" | "after" if operands:
                return self._text(operands[-1], rank)
            case "min" | "max" | "select":
                name = "either" if term.op == "select" else term.op
                return f"{name}({self._text(operands[-2], 0)}, {self._text(operands[-1], 0)})"
            case op if op in _RANKS:
                own = _RANKS[op]
                text = f"{self._text(operands[0], own)} {op} {self._text(operands[1], own + 1)}"
                return f"({text})" if own < rank else text
        return "?"
