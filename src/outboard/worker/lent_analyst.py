"""An analyst on a server, for a client that cannot run its own.

It is the worker's child, so it is confined as the worker is, and no analysis holds up the device.
"""

import select
import socket
import subprocess
import sys

from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.transport.channel import Channel

# `transport.spawn` starts a Python that looks into /proc and its environment, which are denied.
_BOOT = """\
import socket, sys
sys.path = sys.argv[1:]
from outboard.worker import analyst
analyst.serve(analyst.Channel(socket.socket(fileno=0)))
"""


class LentAnalyst:
    """Its process starts with the first question."""

    def __init__(self, poll: select.poll) -> None:
        """`poll` will wake whenever `answers` should be called."""
        self._poll = poll
        self._running: tuple[subprocess.Popen[bytes], Channel] | None = None
        self._deaths = 0

    def ask(self, deaths: int, questions: bytes) -> None:
        if deaths < self._deaths:
            return
        self._deaths = deaths  # This worker may have taken another's place.
        if not self._running:
            ours, theirs = socket.socketpair()
            with theirs:
                command = [sys.executable, "-I", "-S", "-c", _BOOT, *sys.path]
                quiet = subprocess.DEVNULL
                process = subprocess.Popen(
                    command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet
                )
            self._running = process, Channel(ours)
        self._running[1].send(Frame(questions))

    def answers(self) -> list[m.Answers]:
        if not self._running:
            return []
        process, channel = self._running
        channel.flush()
        self._poll.register(channel, select.POLLIN | select.POLLOUT * bool(channel.unsent))
        try:
            return [m.Answers(frame.body) for frame in channel.receive()]
        except EOFError:
            self._poll.unregister(channel)
            channel.close()
            process.wait()
            return [self.died()]

    def died(self) -> m.Answers:
        self._running, self._deaths = None, self._deaths + 1
        return m.Answers(None)
