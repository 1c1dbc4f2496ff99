"""The values that members' compilers give to macros. A probe costs a build, so none is repeated."""

from collections import defaultdict, deque
from collections.abc import Iterable

from outboard.engine.member import Member
from outboard.protocol import messages as m

Values = dict[str, int | None]


class Macros:
    def __init__(self) -> None:
        self._known: dict[tuple[Member, str], Values] = defaultdict(dict)
        self._failed: dict[tuple[Member, str], set[str]] = defaultdict(set)
        """Both by member and build options."""
        self._probes: dict[Member, deque[m.Probe]] = defaultdict(deque)

    def unknown(self, member: Member, options: str, names: Iterable[str]) -> set[str]:
        """The names that a member has not answered for."""
        return set(names) - self._known[member, options].keys() - self._failed[member, options]

    def values(self, member: Member, options: str, names: Iterable[str]) -> Values | None:
        known = self._known[member, options]
        return {name: known[name] for name in names} if known.keys() >= set(names) else None

    def probe(self, member: Member, options: str, names: set[str]) -> None:
        asked = [each.names for each in self._probes[member] if each.options == options]
        if new := names.difference(*asked):
            self._probes[member].append(probe := m.Probe(tuple(sorted(new)), options))
            member.outbox.append(probe)

    def answered(self, member: Member, values: Values | None) -> None:
        if not self._probes[member]:
            raise m.ProtocolError("it sent macros that nobody asked for")
        probe, values = self._probes[member].popleft(), values or {}
        self._known[member, probe.options] |= {n: values[n] for n in probe.names if n in values}
        self._failed[member, probe.options] |= set(probe.names) - values.keys()

    def forget(self, member: Member) -> None:
        """Its session has ended, and its next may be with another device."""
        self._probes.pop(member, None)
        for table in (self._known, self._failed):
            for key in [key for key in table if key[0] is member]:
                del table[key]
