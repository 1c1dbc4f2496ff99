"""Which of a launch's bytes would have to move each time that it recurs, and which only once.

An input is *fresh* if the program wrote it since the kernel last took it, *carried* if a launch
did, and otherwise *lasting*. Fresh bytes travel every time. Lasting bytes travel once. Carried
bytes stay where the kernel runs, but for halos, unless other kernels share them: then they come
from the circuit's home, and go back there.
"""

from __future__ import annotations

from collections.abc import Sequence

from outboard.coherence.blob import Pattern
from outboard.coherence.buffer import Buffer, Effect
from outboard.coherence.region import Region, size
from outboard.planner.auto.gauge import Gauge
from outboard.planner.auto.history import History, Output, Shape, outputs
from outboard.planner.routes import Route
from outboard.planner.schedule import Share
from outboard.work.read_ahead import ReadPredictor
from outboard.work.steps import Step

_STRAYS = 2
_MOSTLY = 0.9
_UNTYPICAL = 0.1


class Bytes:
    """Those that every slab needs, and those that the slabs share out."""

    __slots__ = ("common", "spread")

    def __init__(self) -> None:
        self.common = self.spread = 0.0

    def add(self, share: float, whole: int, common: float) -> None:
        self.common += share * common
        self.spread += share * (whole - common)


class Traffic:
    def __init__(self, launch: Step, history: History, shape: Shape, gauges: list[Gauge]):
        self._launch, self._history, self._shape, self._gauges = launch, history, shape, gauges
        self.fresh, self.own, self.fed = Bytes(), Bytes(), Bytes()
        """`own` is carried from this kernel's own launches, and `fed` from other kernels'."""
        self.lasting: set[Buffer] = set()
        self.feeders: list[Output] = []
        self.sources = 0
        """A bit for each member that holds some input which the client lacks."""
        self.read = self.unread = self.passed = 0.0
        self.wanted: list[ReadPredictor] = []
        """The results that the program reads whole, nearly every time."""
        self._inputs()
        self._outputs()

    def _inputs(self) -> None:
        history, shape = self._history, self._shape
        slabs = shape.costs.slabs
        middle = self._effects(slabs // 2, slabs // 2 + 1)
        for effect, one in zip(self._launch.effects, middle, strict=True):
            buffer, needs, writes = effect.buffer, effect.needs, effect.writes
            if not needs:
                continue
            whole = size(needs)
            common = min(max(slabs * size(one.needs) - whole, 0) / max(slabs - 1, 1), whole)
            known = 0
            for span in buffer.within(needs):
                if span.piece.blob is None:
                    self.sources |= span.piece.holders
                elif type(span.blob) is not Pattern:
                    known += span.size
            written, made = history.stamps.get(buffer.id, (0, None))
            fresh = min(buffer.written - written, known) / whole
            self.fresh.add(fresh, whole, common)
            if buffer.made is made or fresh == 1:
                self.lasting |= {buffer} if not (fresh or writes) else set()
                continue
            maker: Output = buffer.made[0]
            self.feeders += [maker] * (maker.history is not history)
            shared = maker.history is not history or history.strays >= _STRAYS
            (self.fed if shared else self.own).add(1 - fresh, whole, common)

    def _outputs(self) -> None:
        history, reads = self._history, self._history.record.reads
        written = {e.buffer: size(e.writes) for e in self._launch.effects if e.writes}
        outline = history.outline
        for buffer, habit in outputs(self._launch):
            if buffer not in written:
                continue
            output, whole = history.outputs[habit], written.pop(buffer)
            # With no outline, a buffer that the program has filled is probably an input.
            usual = reads.get(output.parameter, float(bool(outline) or not buffer.written))
            read = output.read(whole, usual)
            if habit.writes:
                reads[output.parameter] = read
            passed = 1 if history.strays >= _STRAYS else output.passed()
            self.read += read * whole
            self.passed += passed * whole
            self.unread += max(1 - read - passed, 0) * whole * bool(outline)
            if read > _MOSTLY:
                self.wanted.append(habit)

    def route(self, gauge: Gauge) -> Route:
        """As if all that other kernels make and take were on this member too."""
        history, costs, device, link = self._history, self._shape.costs, gauge.device, gauge.link
        squeezes = history.squeezes(device)
        timed = history.record.timed_on(device)
        route = Route(gauge.member.index, costs.slabs, costs.curve(device), link, squeezes, timed)
        route.waits, route.slack = history.waits(), self._shape.slack(route.member)
        route.shared, route.inward, route.outward = self.fresh.common, self.fresh.spread, self.read
        lasting = self.lasting_needs(Share(route.member, 0, costs.slabs, 1))
        lacking = sum(e.buffer.lacking(e.needs, gauge.member.bit) for e in lasting)
        route.typical = lacking <= _UNTYPICAL * (route.shared + route.inward)
        return route

    def connect(self, routes: Sequence[Route], home: int | None) -> None:
        """Add what passes between members."""
        servers = [route for route in routes if route.link.remote]
        for route in routes:
            # The local member's neighbour is the first server.
            far = route if route.link.remote or not servers else servers[0]
            route.halo = (far.sending if far is route else far.fetching)(self.own.common)
            route.halo_delay = far.link.round_trip * (1 + route.waits) / 2
        if home is None or not (self.fed.spread or self.fed.common or self.passed):
            return
        there = self._gauges[home].link
        for route in routes:
            route.parting = max(each.link.round_trip for each in routes)
            if route.member != home:
                route.shared += self.fed.common
                route.inward += self.fed.spread
                route.outward = max(route.outward, self.passed)
                route.relay = self.fed.common * there.down_seconds() + there.round_trip
                route.detour = self.fed.spread * there.down_seconds()
                route.detour += self.passed * there.up_seconds()
                route.waits = 1

    def supplying(self, share: Share) -> float:
        """Seconds to bring a member what it lacks right now."""
        gauge = self._gauges[share.member]
        up = gauge.link.up_seconds(self._history.squeezes(gauge.device)[0].ratio)
        bit, seconds = gauge.member.bit, 0.0
        for effect in self._effects(share.low, share.high):
            for span in effect.buffer.within(effect.needs):
                holders, blob = span.piece.holders, span.piece.blob
                if holders & bit or type(blob) is Pattern:
                    continue
                seconds += span.size * up
                if blob is None:
                    source = self._gauges[(holders & -holders).bit_length() - 1]
                    seconds += span.size * source.link.down_seconds()
        return seconds

    def lasting_needs(self, share: Share) -> tuple[Effect, ...]:
        """The lasting inputs that a member lacks."""
        bit, effects = self._gauges[share.member].member.bit, self._effects(share.low, share.high)
        return tuple(
            e for e in effects if e.buffer in self.lasting and e.buffer.lacking(e.needs, bit)
        )

    def _effects(self, low: int, high: int) -> tuple[Effect, ...]:
        if high - low == self._shape.costs.slabs:
            return self._launch.effects
        return self._launch.effects_of(self._shape.part(low, high).accesses)


def expected_reads(launch: Step, wanted: list[ReadPredictor]) -> list[tuple[Buffer, Region]]:
    """The results to fetch chunk by chunk. One launch whose result goes unread ends that."""
    regions: list[tuple[Buffer, Region]] = []
    for buffer, habit in outputs(launch):
        if habit in wanted and (not habit.writes or habit.read_at == habit.writes):
            regions.append((buffer, (0, buffer.size)))
        elif habit.steady and habit.read_at == habit.writes:
            regions.append((buffer, habit.region))
    return list(dict(regions).items())
