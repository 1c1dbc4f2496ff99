"""A relay on loopback that behaves like a slower link, for tests and benchmarks.

All its connections share one link. A new connection pays a round trip, as TCP's handshake does.
Packet headers, loss and slow start are not modelled, and TCP's own statistics describe loopback.
As a process: `python -m emulator.relay --help`.
"""

import argparse
import contextlib
import math
import select
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from emulator.profiles import (
    CHANGES,
    PACKET_BYTES,
    PROFILES,
    Line,
    Profile,
    Trace,
    changing,
    lines,
)
from outboard.config.address import Address

QUEUE_SECONDS = 0.03
"""The backlog past which the link takes no more, and senders wait."""

PIECE_SECONDS = 0.001
"""Bytes arrive in pieces this long, each at the time of its last byte."""

UNSHAPED = Profile.steady(1e5, 1e5, 0)


class Traffic(NamedTuple):
    """What the link has delivered."""

    up: int
    down: int
    round_trips: int
    """The longest chain of a request and an answer in which each left after the last arrived."""
    connections: int


class _Direction:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.delivered = 0
        self.chain = 0
        """The most crossings of the link that led to any piece delivered in this direction."""
        self.cut_at = math.inf

    @property
    def piece_bytes(self) -> int:
        return min(max(PACKET_BYTES, int(self.line.capacity.rate * PIECE_SECONDS)), 1 << 18)


class _Flow:
    """One direction of one connection."""

    def __init__(
        self, source: socket.socket, sink: socket.socket, direction: _Direction, opens: float
    ) -> None:
        self.source, self.sink, self.direction, self.opens = source, sink, direction, opens
        self.pieces: deque[tuple[float, int, bytes]] = deque()
        """Arrival time, chain and bytes. No bytes mark the end of the stream."""
        self.chain = 0
        """The most crossings that led to a piece that it delivered. Each connection has its own."""
        self.opposite = self
        self.blocked = False
        self.ended = False


class ShapedLink:
    """Relays connections from `address` to `target`, on a thread of its own, until closed."""

    def __init__(self, target: Address, profile: Profile | str = UNSHAPED, port: int = 0) -> None:
        self.target = target
        self.refusing = False
        """While set, new connections are reset."""
        self._began = time.monotonic()
        self._up, self._down = map(_Direction, lines(UNSHAPED))
        self._flows: list[_Flow] = []
        self._connections = 0
        self._stalled_until = 0.0
        self._cutting = self._closing = False
        self._lock = threading.Lock()
        self._bell, self._ringer = socket.socketpair()
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.setblocking(False)
        self.address = Address(*self._listener.getsockname())
        self._thread = threading.Thread(target=self._relay, name="shaped link", daemon=True)
        self._thread.start()
        self.shape(profile)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._changing():
            self._closing = True
        self._thread.join()
        self._reset(self._flows)
        for own in (self._listener, self._bell, self._ringer):
            own.close()

    def shape(self, profile: Profile | str) -> None:
        """Change the link. Traces are timed from when the link was made."""
        profile = PROFILES[profile] if isinstance(profile, str) else profile
        with self._changing():
            self._up.line.change(profile.up, profile.round_trip / 2)
            self._down.line.change(profile.down, profile.round_trip / 2)
            _narrow(self._listener, self._up)

    def stall(self, seconds: float = math.inf) -> None:
        """Carry nothing for this long. 0 ends a stall."""
        with self._changing():
            self._stalled_until = self._now() + seconds

    def cut(self) -> None:
        """Reset every connection now. Bytes on their way are lost."""
        with self._changing():
            self._cutting = True

    def cut_after(self, up: float = math.inf, down: float = math.inf) -> None:
        """Cut once, when exactly this many more bytes have been delivered in either direction."""
        with self._changing():
            self._up.cut_at = self._up.delivered + up
            self._down.cut_at = self._down.delivered + down

    def traffic(self) -> Traffic:
        with self._lock:
            up, down = self._up, self._down
            return Traffic(up.delivered, down.delivered, down.chain // 2, self._connections)

    def since(self, earlier: Traffic) -> Traffic:
        return Traffic(*(now - then for now, then in zip(self.traffic(), earlier, strict=True)))

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
        self._ringer.send(b"!")

    def _now(self) -> float:
        return time.monotonic() - self._began

    def _relay(self) -> None:
        readable: list[socket.socket] = []
        while not self._closing:
            with self._lock:
                if self._bell in readable:
                    self._bell.recv(4096)
                if self._cutting:
                    self._cut()
                if self._now() >= self._stalled_until:
                    self._carry(readable)
                sources, sinks, wake = self._interests()
            # Unlike poll and epoll, select times its wait to the microsecond.
            timeout = min(max(wake - self._now(), 0), 60)
            readable = select.select([self._bell, *sources], sinks, [], timeout)[0]

    def _interests(self) -> tuple[list[socket.socket], list[socket.socket], float]:
        now = self._now()
        if now < self._stalled_until:
            return [], [], self._stalled_until
        sources, sinks, wake = [self._listener], [], math.inf
        for flow in self._flows:
            if flow.blocked:
                sinks.append(flow.sink)
                continue
            if flow.pieces:
                wake = min(wake, flow.pieces[0][0])
            if flow.ended:
                continue
            free_at = flow.direction.line.free_at
            if now >= max(flow.opens, free_at - QUEUE_SECONDS):
                sources.append(flow.source)
            else:
                wake = min(wake, max(flow.opens, free_at - QUEUE_SECONDS / 2))
        return sources, sinks, wake

    def _carry(self, readable: list[socket.socket]) -> None:
        for flow in list(self._flows):
            if flow in self._flows and flow.source in readable:
                self._take(flow)
            try:
                self._deliver(flow)
            except OSError:
                self._reset(self._connection(flow))
        if self._listener in readable:
            with contextlib.suppress(BlockingIOError, ConnectionError):
                self._join(self._listener.accept()[0])

    def _join(self, client: socket.socket) -> None:
        server = socket.socket(socket.AF_INET6 if ":" in self.target.host else socket.AF_INET)
        _narrow(server, self._down)
        opens = self._now() + self._up.line.delay + self._down.line.delay
        flows = [_Flow(client, server, self._up, opens), _Flow(server, client, self._down, opens)]
        flows[0].opposite, flows[1].opposite = flows[1], flows[0]
        flows[1].chain = self._down.chain
        flows[0].chain = self._down.chain - 1
        self._flows += flows
        if self.refusing or server.connect_ex(self.target):
            self._reset(flows)
            return
        self._connections += 1
        for end in (client, server):
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _take(self, flow: _Flow) -> None:
        direction = flow.direction
        size = direction.piece_bytes
        try:
            data = flow.source.recv(4 * size)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        flow.ended = not data
        now = self._now()
        chain = flow.opposite.chain + 1
        for at in range(0, len(data) or 1, size):
            piece = data[at : at + size]
            flow.pieces.append((direction.line.send(now, len(piece)), chain, piece))

    def _deliver(self, flow: _Flow) -> None:
        direction = flow.direction
        flow.blocked = False
        while flow.pieces and flow.pieces[0][0] <= self._now():
            arrival, chain, data = flow.pieces.popleft()
            if not data:
                flow.sink.shutdown(socket.SHUT_WR)
                if all(each.ended and not each.pieces for each in self._connection(flow)):
                    self._drop(self._connection(flow))
                return
            allowed = int(min(len(data), direction.cut_at - direction.delivered))
            try:
                sent = flow.sink.send(data[:allowed])
            except BlockingIOError:
                sent = 0
            direction.delivered += sent
            flow.chain, direction.chain = chain, max(direction.chain, chain)
            if direction.delivered >= direction.cut_at:
                self._up.cut_at = self._down.cut_at = math.inf
                self._cut()
            elif sent < len(data):
                flow.pieces.appendleft((arrival, chain, data[sent:]))
                flow.blocked = True
                return

    def _connection(self, flow: _Flow) -> list[_Flow]:
        return [each for each in self._flows if flow.source in (each.source, each.sink)]

    def _cut(self) -> None:
        self._cutting = False
        self._reset(self._flows)

    def _reset(self, flows: list[_Flow]) -> None:
        for flow in flows:
            flow.source.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._drop(flows)

    def _drop(self, flows: list[_Flow]) -> None:
        for flow in flows:
            flow.source.close()
            flow.pieces.clear()
        self._flows = [flow for flow in self._flows if flow not in flows]


def _narrow(receiver: socket.socket, direction: _Direction) -> None:
    """Loopback's huge segments and windows would let a sender hide seconds of data in buffers."""
    receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, PACKET_BYTES - 40)
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, max(16384, 4 * direction.piece_bytes))


def _trace(path: str) -> Trace:
    try:
        return Trace.parse(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description="Relay a server over a slower link, on loopback.")
    parser.add_argument("port", type=int, help="the server's port on 127.0.0.1")
    parser.add_argument("profile", choices=PROFILES)
    parser.add_argument("--listen", type=int, default=0, metavar="PORT")
    parser.add_argument("--changing", choices=CHANGES, help="vary the rates, from a seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--up", type=_trace, metavar="FILE", help="a mahimahi trace")
    parser.add_argument("--down", type=_trace, metavar="FILE", help="a mahimahi trace")
    chosen = parser.parse_args()
    profile = PROFILES[chosen.profile]
    if chosen.changing:
        profile = changing(profile, chosen.changing, chosen.seed)
    profile = profile._replace(up=chosen.up or profile.up, down=chosen.down or profile.down)
    with ShapedLink(Address("127.0.0.1", chosen.port), profile, chosen.listen) as link:
        print(link.address, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            threading.Event().wait()
        print(link.traffic())


if __name__ == "__main__":
    main()
