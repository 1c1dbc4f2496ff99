"""Feeds arbitrary bytes to either end of a pipe. Only ProtocolError may come of them.

The tests run a seeded sample. For coverage-guided fuzzing, install atheris and run:

    python -m tests.protocol.fuzzing -max_total_time=600 -rss_limit_mb=1024 -timeout=5
"""

import contextlib
import functools
import mmap
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["outboard"])
else:
    instrumented = contextlib.nullcontext()

with instrumented:
    import numpy as np

    from outboard.protocol import choosing, greeting, messages, packing, palette  # noqa: F401
    from outboard.protocol.arena import Arena
    from outboard.protocol.client_end import ClientEnd, Refused
    from outboard.protocol.coding import Index
    from outboard.protocol.frames import Frame
    from outboard.protocol.records import HELLOS, Hello, Welcome
    from outboard.protocol.server_end import ServerEnd
    from tests.protocol import samples
    from tests.protocol.wire import Content, Wire, feed

ROOM = 4800
ROOMS = (ROOM, 3 * ROOM)
FENCE = b"\xa5" * ROOM


def to_client(data):
    """Also checks that nothing is written outside the rooms."""
    memory = mmap.mmap(-1, 5 * ROOM)
    memory[:] = FENCE * 5
    end = ClientEnd(Arena(memory), lambda: 0.0, b"session", 1 << 20, Index())
    end.hello(b"secret", 1e-5)
    for count, at in enumerate(ROOMS, 1):
        end.send(Frame(bytes(1000), at, 0, ROOM, count))
    drain(end)
    with contextlib.suppress(messages.ProtocolError, Refused):
        for frame in feed(end, data):
            assert not frame.payload or (frame.at in ROOMS and frame.payload == ROOM)
        end.tick()
        end.link()
        drain(end)
    assert memory[:ROOM] == memory[2 * ROOM : 3 * ROOM] == memory[4 * ROOM :] == FENCE


def to_server(data):
    with contextlib.suppress(messages.ProtocolError):
        reader, hello = greeting.Reader(HELLOS, 1024), None
        while hello is None:
            space = reader.space()
            if len(data) < len(space):
                return
            space[:], data = data[: len(space)], data[len(space) :]
            hello = reader.received(len(space))
        end = ServerEnd(Arena(mmap.mmap(-1, 1 << 26)), lambda: 0.0, hello.copies, Content())
        end.welcome(hello)
        for _ in range(3):
            end.send(Frame(bytes(range(256))))
        drain(end)
        for frame in feed(end, data):
            end.send(Frame(b"reply", payload=frame.room, count=frame.count))
        end.tick()
        drain(end)


def drain(end):
    while (piece := end.output()) is not None:
        end.wrote(len(piece))


def consume(data):
    if data:
        (to_client, to_server)[data[0] % 2](data[1:])


@functools.cache
def corpus():
    """What real ends say to each other, with every kind of coding in it."""
    rng, inputs = np.random.default_rng(0), []
    hello = greeting.pack(Hello(b"secret", b"session", copies=1 << 20, round_trip=0.02))
    for number in range(24):
        data = samples.anything(rng, ROOM)
        again = data if number % 3 == 0 else data[:99] + b"changed" + data[106:]
        for side, opening in enumerate([greeting.pack(Welcome()), hello]):
            wire, said = Wire(rate=1e5, round_trip=0.5), bytearray([side]) + opening
            speaker = (wire.server, wire.client)[side]
            speaker.wrote = functools.partial(_overhear, speaker, said)
            for each in (data, again):
                if number % 2:
                    wire.content.clear()
                (wire.download, wire.upload)[side](each, key=1)
            inputs.append(bytes(said))
    return inputs


def _overhear(end, said, count):
    said += end.output()[:count]
    end.outbox.wrote(count)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(corpus()):
            Path(folder, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, folder], consume)
        atheris.Fuzz()
