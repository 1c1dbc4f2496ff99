"""Joins the engine to other processes: their frames become events, and its instructions frames.

The pump drives this with real sockets and threads, and the simulator with its own.
"""

from collections import deque
from collections.abc import Callable

from outboard.engine import events as e
from outboard.engine import instructions as i
from outboard.engine.engine import Engine
from outboard.protocol import analysis
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.transport.channel import Channel

ANALYST = -1
"""Stands beside the members' indices."""

_ALARM = e.Alarm()


class Loop:
    def __init__(
        self,
        engine: Engine,
        start: Callable[[int], Channel],
        say: Callable[[str], None],
        show: Callable[[bytes], None],
    ) -> None:
        """`start` starts a member's process, or the analyst. `show` takes what kernels print."""
        self.engine = engine
        self.channels: dict[int, Channel] = {}
        self.finished: deque[i.Finish] = deque()
        """A ticket may give new commands, so these wait for `deliver`."""
        self.sent = False
        """Set at each send."""
        self._start = start
        self._say = say
        self._show = show

    def give(self, event: e.Event) -> None:
        for instruction in self.engine.handle(event):
            match instruction:
                case i.Finish():
                    self.finished.append(instruction)
                case i.Send():
                    self.channels[instruction.member].send(*instruction.frames)
                    self.sent = True
                case i.Ask(question):
                    if ANALYST not in self.channels:
                        self.channels[ANALYST] = self._start(ANALYST)
                    self.channels[ANALYST].send(Frame(m.encode([question])))
                case i.Connect(member):
                    self.channels[member] = self._start(member)
                case i.Disconnect(member):
                    self.channels.pop(member).close()
                case i.Say(line):
                    self._say(line)

    def deliver(self) -> None:
        while self.finished:
            finish = self.finished.popleft()
            if finish.printed:
                self._show(finish.printed)
            status = finish.status
            for ticket, nanoseconds in zip(finish.tickets, finish.nanoseconds, strict=True):
                ticket.finish(status, nanoseconds)

    def serve(self, peer: int) -> None:
        """Send a peer what it could not take before, and take in what it has sent."""
        channel = self.channels.get(peer)
        if channel is None:
            return
        if channel.unsent:
            channel.flush()
        try:
            frames = channel.receive()
        except (EOFError, m.ProtocolError):
            if peer == ANALYST:
                self.channels.pop(peer).close()
            self.give(e.AnalystDied() if peer == ANALYST else e.Closed(peer))
            return
        if frames and peer == ANALYST:
            answers = [each for frame in frames for each in analysis.decode_answers(frame.body)]
            self.give(e.Answered(answers))
        elif frames:
            self.give(e.Received(peer, frames))

    def serve_all(self) -> None:
        for peer in list(self.channels):
            self.serve(peer)

    def ring(self) -> None:
        """Give the engine its alarm, if that has come."""
        if self.engine.alarm <= self.engine.now():
            self.give(_ALARM)
