"""All that is learned from a program's source, before any launch."""

from typing import NamedTuple

from outboard.kernels import lowering, parts
from outboard.kernels.lockstep import relies_on_lockstep
from outboard.kernels.source import Source
from outboard.kernels.statements import summarise
from outboard.kernels.summary import Summary
from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.analysis import Analysed
from outboard.protocol.messages import Recipe, Unit


class Program(NamedTuple):
    summaries: dict[str, Summary]
    answer: Analysed


def analyse(unit: Unit, members: list[dict[str, int | None]]) -> Program:
    """`members` holds each member's macros. Raises NotUnderstood if libclang rejects the source."""
    source, *others = (Source(unit, macros) for macros in members)
    if any(other.code() != source.code() for other in others):
        return Program({}, Analysed({}, portable=False))

    functions = lowering.functions(source)
    kernels = {key: function for key, function in functions.items() if function.is_kernel}
    summaries = {kernel.name: summarise(kernel, functions) for kernel in kernels.values()}
    for kernel in kernels.values():
        summaries[kernel.name].lockstep = relies_on_lockstep(kernel, functions)
    needy = [
        summaries[kernels[key].name] for key in parts.needing_whole(functions) & kernels.keys()
    ]
    rewritten = None
    for summary in needy:
        summary.needs_whole = True
    if any(not summary.obstacle for summary in needy):
        try:
            rewritten = Recipe((parts.rewrite(source, functions),))
        except NotUnderstood as error:
            for summary in needy:
                summary.obstacle = summary.obstacle or str(error)

    outlines = {name: summary.outline() for name, summary in summaries.items()}
    for summary in summaries.values():
        summary.settle()
    return Program(summaries, Analysed(outlines, rewritten))
