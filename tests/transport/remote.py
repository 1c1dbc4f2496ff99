"""The driver's side of a real courier's channel."""

import os
import select
import time

from outboard.protocol import messages as m
from outboard.transport import spawn
from tests.conftest import environment
from tests.worker.peer import Peer


class Remote(Peer):
    """Like a worker's peer, through a server. Notices go to `links`, `absences` and `stalls`."""

    def __init__(self, server, home, *, address=None, token=None, patience=4, wait=True):
        file, self.memory = spawn.shared_memory(1 << 30)
        self.pid, self.channel = spawn.start_child(
            "outboard.transport.courier",
            str(address or server.address),
            str(patience),
            memory=file,
            environment=environment(
                home, OUTBOARD_TOKEN=token or server.token, OUTBOARD_DEBUG="yes"
            ),
        )
        os.close(file)
        self.count = self.ids = 0
        self.links, self.absences, self.stalls = [], [], []
        if wait:
            self.notice = self.next_notice()

    def __exit__(self, *_):
        self.channel.close()
        os.waitpid(self.pid, 0)

    def receive(self):
        while not (frames := self.listen(60)):
            pass
        return frames

    def listen(self, seconds):
        assert select.select([self.channel], [], [], seconds)[0], "the courier is silent"
        frames = []
        for frame in self.channel.receive():
            match m.decode_replies(frame.body):
                case [m.Link() as link]:
                    self.links.append(link)
                case [m.Absent(reason)]:
                    self.absences.append(reason)
                case [m.Stalled() | m.Resumed() as notice]:
                    self.stalls.append(notice)
                case _:
                    frames.append(frame)
        return frames

    def next_notice(self):
        while True:
            for frame in self.receive():
                for reply in m.decode_replies(frame.body):
                    if isinstance(reply, m.Ready | m.Lost):
                        return reply

    def upload(self, argument, data, key=0):
        self.memory[: len(data)] = data
        write = m.Write(argument.buffer, (0, len(data)), None)
        assert self.run(write, payload=len(data), key=key) == []

    def download(self, argument, key=0):
        at, size = 1 << 24, argument.end
        self.memory[at : at + size] = bytes(size)
        read = m.Read(argument.buffer, (0, size))
        assert self.run(read, at=at, room=size, key=key) == [m.Data(None)]
        return self.memory[at : at + size]


def eventually(condition, seconds=20):
    until = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < until, "it never happened"
        time.sleep(0.02)
    return result
