"""What steers a kernel: all that decides where it reads and writes, and whether it ends.

Unlike a proof, this covers local and private memory too, and needs no value to be linear.
"""

from collections import defaultdict
from collections.abc import Iterable

from outboard.kernels.paths import Guard
from outboard.kernels.terms import Term


class Steering:
    def __init__(self) -> None:
        self.updates: dict[Term, tuple[Term, Term]] = {}
        """For each variable at the top of a loop, its first value and its next."""
        self._places: defaultdict[tuple[int, tuple[Term, ...]], set[Guard]] = defaultdict(set)

    def note(self, place: tuple[Term, ...], guard: Guard, *, unique: bool) -> None:
        """Under a guard, the kernel does something that these terms describe.

        It is `unique` unless equal terms always mean the same bytes.
        """
        self._places[len(self._places) if unique else -1, place].add(guard)

    def parameters(self) -> tuple[int, ...] | None:
        """None if data steers it."""
        found: set[int] = set()
        for (_, place), guards in self._places.items():
            sources = {guard: self._sources((*place, *guard)) for guard in guards}
            certain = [set(guard) for guard in guards if sources[guard] is not None]
            # Data may decide whether a place is touched again, if it is touched in any case.
            if not all(any(other <= set(guard) for other in certain) for guard in guards):
                return None
            found.update(*filter(None, sources.values()))
        return tuple(sorted(found))

    def _sources(self, roots: Iterable[Term]) -> set[int] | None:
        seen = set(roots)
        pending = list(seen)
        while pending:
            term = pending.pop()
            if term.op in ("unknown", "maybe"):
                return None
            new = set(self.updates[term] if term.op == "carried" else term.operands) - seen
            seen |= new
            pending += new
        return {term.data[0] for term in seen if term.op == "argument"}
