"""The other end of a real worker's channel."""

import os
import select
import signal

from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.transport import spawn


class Peer:
    def __init__(self, *arguments, **variables):
        file, self.memory = spawn.shared_memory(1 << 26)
        self.pid, self.channel = spawn.start_child(
            "outboard.worker.main",
            *map(str, arguments),
            memory=file,
            environment=os.environ | variables,
        )
        os.close(file)
        self.count = self.ids = 0
        (first,) = self.receive()
        (self.notice,) = m.decode_replies(first.body)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)

    def send(self, *commands, count=None, **header):
        self.count += count or len(commands)
        self.channel.socket.sendall(Frame(m.encode(commands), count=self.count, **header).pack())

    def receive(self):
        while not (frames := self.channel.receive()):
            assert select.select([self.channel], [], [], 60)[0], "the worker is silent"
        return frames

    def frames(self):
        """All frames up to the one that ends the last command, or the session."""
        frames = self.receive()
        while frames[-1].count < self.count and not is_lost(frames[-1]):
            frames += self.receive()
        return frames

    def run(self, *commands, **header):
        """The replies to these commands, without those that only tell of time."""
        self.send(*commands, **header)
        replies = [reply for frame in self.frames() for reply in m.decode_replies(frame.body)]
        return [reply for reply in replies if not isinstance(reply, m.Done | m.Delayed)]

    def buffer(self, size, data=None):
        """A new buffer, as a kernel's argument."""
        self.ids += 1
        writes = [m.Write(self.ids, (0, len(data)), data)] if data else []
        assert self.run(m.Allocate(self.ids, size), *writes) == []
        return m.BufferArgument(self.ids, 0, size)

    def read(self, argument):
        (reply,) = self.run(m.Read(argument.buffer, (argument.start, argument.end)))
        return reply.data

    def build(self, source, options="", headers=None):
        source = source.encode() if isinstance(source, str) else source
        return self.make(m.Recipe((m.Unit(source, options, headers or {}),)))

    def make(self, recipe):
        self.ids += 1
        (built,) = self.run(m.Build(self.ids, m.encode(recipe)))
        return built


def launch(built, kernel, *arguments, size=(1,), group=None, offset=None):
    assert built.status == 0, built.log
    return m.Launch(built.program, kernel, arguments, offset, size, group)


def is_lost(frame):
    return isinstance(m.decode_replies(frame.body)[-1], m.Lost)
