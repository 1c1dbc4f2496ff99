"""The worker's loop: enqueue all commands that have arrived, wait for the device, and answer."""

import select
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

from outboard.cl import constants as c
from outboard.cl.errors import error_name
from outboard.coherence import region as regions
from outboard.config.limits import MESSAGE_BYTES
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.protocol.frames import Frame
from outboard.protocol.steps import Site, Slots
from outboard.transport.channel import Channel
from outboard.transport.spinning import Spinner
from outboard.worker import compiler, reclaiming, transfers
from outboard.worker.lent_analyst import LentAnalyst
from outboard.worker.memory import Memory
from outboard.worker.native import Native, Refusal, native
from outboard.worker.output import Output
from outboard.worker.programs import Programs
from outboard.worker.replies import TIMED, DeviceLost, Replies
from outboard.worker.snapshots import Snapshots

_INLINE_REPLY_BYTES = MESSAGE_BYTES // 4
_LONGEST_REASON = 500
_STANDBY_MILLISECONDS = 10
_FAULTS = (
    *(Refusal, native.Error, msgspec.DecodeError, OSError, MemoryError),
    *(TypeError, ValueError, OverflowError, RuntimeError),  # A number fits no C type.
)
_NO_MEMORY = (c.MEM_OBJECT_ALLOCATION_FAILURE, c.OUT_OF_HOST_MEMORY)


class Session:
    def __init__(
        self, channel: Channel, arena: Arena, queue: Native, output: Output, limit: int | None
    ) -> None:
        self._channel = channel
        self._arena = arena
        self._queue = queue
        self._output = output
        self._memory = Memory(queue, limit)
        self._replies = Replies(channel, queue)
        self._programs = Programs(self._memory, output, self._replies.stopwatch)
        self._snapshots: Snapshots | None = None
        self._slots = Slots()
        self._poll = select.poll()
        self._analyst = LentAnalyst(self._poll)
        self._number = 0
        self._frame: Frame | None = None
        """The frame of the command in hand, while its payload or room is there for the taking."""
        self._handlers: dict[type, Callable[[Any], None]] = {
            m.Allocate: lambda command: self._memory.allocate(command.buffer, command.size),
            m.Free: lambda command: self._memory.free(command.buffer),
            m.Write: self._write,
            m.Read: self._read,
            m.Copy: lambda command: self._timed(transfers.copy(self._memory, command)),
            m.Fill: lambda command: self._timed(transfers.fill(self._memory, command)),
            m.Build: self._build,
            m.Forget: lambda command: self._programs.forget(command.program),
            m.Launch: self._launch,
            m.Probe: self._probe,
            m.Save: self._save,
            m.Restore: self._restore,
            m.Ask: self._ask,
        }

    def serve(self) -> NoReturn:
        spinner, poll = Spinner(), self._poll
        poll.register(self._channel, select.POLLIN)
        if (file := self._channel.receive_file()) is not None:
            discrete = not self._queue.device.host_unified_memory
            self._snapshots = Snapshots(file, self._memory, may_map=discrete)
        while True:
            spinner.wait(poll.poll, self._memory.expire_spares())
            frames = self._channel.receive()
            for index, frame in enumerate(frames):
                self._take(frame)
                # The program may be waiting for that read, and the rest can run while it goes on.
                if index == 0 and self._replies.ends_in_read:
                    self._replies.settle(self._number)
            self._replies.settle(self._number)
            for answers in self._analyst.answers():
                self._replies.tell(answers)
            if not self._number and self._snapshots and frames and frames[0].standby:
                self._stand_by(self._snapshots, poll)

    def _stand_by(self, snapshots: Snapshots, poll: select.poll) -> None:
        """Until the first command comes, build the programs of the worker that this may replace."""
        saved = None
        while not (saved or poll.poll(_STANDBY_MILLISECONDS)):
            with suppress(*_FAULTS):  # It has saved nothing yet, or is doing so.
                saved = snapshots.programs()
        while saved and saved.launched and not poll.poll(0):
            with suppress(KeyError, *_FAULTS):
                self._programs.build(program := saved.launched.pop(), saved.recipes[program])

    def _take(self, frame: Frame) -> None:
        commands = m.decode_commands(frame.body)
        if frame.payload or frame.room:
            if not commands or max(frame.payload, frame.room) > MESSAGE_BYTES:
                raise m.ProtocolError("a payload has no message, or is past the limit on size")
            if frame.room and (frame.payload or type(commands[-1]) is not m.Read):
                raise m.ProtocolError("a room comes without a read")
            self._run(commands[:-1])
            self._frame = frame
            self._run(commands[-1:])
            self._frame = None
        else:
            self._run(commands)

    def _run(self, commands: list[m.Request]) -> None:
        handlers = self._handlers
        for command, site in self._slots.expand(commands):
            self._number += 1
            try:
                if type(command) is m.Launch:
                    self._launch(command, site)
                else:
                    handlers[type(command)](command)
            except _FAULTS as error:
                self._retry(command, error)

    def _retry(self, command: m.Command, error: BaseException) -> None:
        """While the driver lacks memory and some can be freed; then fail."""
        while (
            isinstance(error, native.Error)
            and error.code in (*_NO_MEMORY, c.OUT_OF_RESOURCES)
            and (self._memory.drop_spares() or reclaiming.ask(self._channel))
        ):
            try:
                return self._handlers[type(command)](command)
            except _FAULTS as again:
                error = again
        return self._fail(command, error)

    # Commands

    def _write(self, command: m.Write) -> None:
        data = self._payload() if command.data is None else command.data
        event = transfers.write(self._memory, command.buffer, command.region, data)
        self._replies.add(self._number, event, None)

    def _read(self, command: m.Read) -> None:
        if (frame := self._frame) and frame.room:
            # What came before a download must not wait for it, here or on the link.
            self._replies.settle(self._number - 1)
            event = self._fetch(command, self._arena.slice(frame.at, frame.room))
            self._replies.fill(frame, self._number, event)
            return
        size = regions.size(command.region)
        if not 0 <= size <= _INLINE_REPLY_BYTES:
            raise m.ProtocolError("a read with no room is past the limit on message size")
        if self._replies.inline_bytes + size > _INLINE_REPLY_BYTES:
            self._replies.settle(self._number - 1)
        self._replies.inline_bytes += size
        into: Any = bytearray(size)  # The device fills it before the reply is encoded.
        event = self._fetch(command, into)
        self._replies.add(self._number, event, m.Data(into))

    def _fetch(self, command: m.Read, into: bytearray | memoryview) -> Native:
        try:
            return transfers.read(self._memory, command.buffer, command.region, into)
        except _FAULTS as error:
            self._fail(command, error)
            into[:] = bytes(len(into))
            return None

    def _launch(self, command: m.Launch, site: Site = -1) -> None:
        kernel = self._programs.kernel(command.program, command.kernel)
        if site >= 0:
            kernel = kernel.twins.get(site) or kernel.twin(site)
        event = kernel.launch(command, timed=site < 0 or self._slots.timed)
        self._replies.add(self._number, event, kernel)
        if kernel.prints:
            # Output names no launch, so only one launch that may print runs at a time.
            self._replies.wait(None)
            if text := self._output.take():
                self._answer(m.Printed(self._number, text))
            self._replies.settle(self._number)

    def _build(self, command: m.Build) -> None:
        self._replies.settle(self._number - 1)
        encoded = bytes(self._payload()) if command.recipe is None else command.recipe
        self._answer(self._programs.build(command.program, encoded))
        self._replies.settle(self._number)

    def _probe(self, command: m.Probe) -> None:
        self._replies.settle(self._number - 1)
        self._answer(m.Macros(compiler.probe(self._queue, command.names, command.options)))

    def _save(self, command: m.Save) -> None:
        if command.changed is None:  # What came before is no guess, and may be waited for.
            self._replies.settle(self._number - 1)
        self._snapshot_file().save(command, self._programs.saved())
        self._replies.settle(self._number)

    def _restore(self, command: m.Restore) -> None:
        self._replies.settle(self._number - 1)
        snapshots = self._snapshot_file()
        snapshots.restore(command.snapshot)
        self._programs.restore(snapshots.programs())
        self._number = command.number
        self._replies.settle(self._number)

    def _snapshot_file(self) -> Snapshots:
        if not self._snapshots:
            raise m.ProtocolError("only a server keeps snapshots")
        return self._snapshots

    def _ask(self, command: m.Ask) -> None:
        self._analyst.ask(command.deaths, command.questions or bytes(self._payload()))

    def _payload(self) -> memoryview:
        if self._frame is None or not self._frame.payload:
            raise m.ProtocolError("a message lacks its payload")
        return self._arena.slice(self._frame.at, self._frame.payload)

    # Replies

    def _timed(self, event: Native) -> None:
        self._replies.add(self._number, event, TIMED)

    def _answer(self, reply: m.Reply) -> None:
        self._replies.add(self._number, None, reply)

    def _fail(self, command: m.Command, error: BaseException) -> None:
        status, reason = _explain(error)
        if isinstance(command, m.Save | m.Restore):
            raise DeviceLost(reason)
        if isinstance(command, m.Build):
            self._answer(m.Built(command.program, status, reason))
            return
        if isinstance(command, m.Ask):
            self._answer(self._analyst.died())
            return
        if status in _NO_MEMORY or (status == c.OUT_OF_RESOURCES and type(command) is m.Allocate):
            self._answer(m.Exhausted(self._memory.wanted))
        self._answer(m.Failed(self._number, status, reason.partition("\n")[0][:_LONGEST_REASON]))
        if isinstance(command, m.Launch | m.Copy | m.Fill):
            self._timed(None)
        elif isinstance(command, m.Probe):
            self._answer(m.Macros(None))


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, Refusal):
        status, reason = error.code, error.reason
    elif isinstance(error, native.Error):
        status, reason = error.code, f"{error.routine} failed: {error_name(error.code)}"
    elif isinstance(error, MemoryError | OSError):
        status, reason = c.OUT_OF_HOST_MEMORY, str(error) or "the worker is out of memory"
    else:
        status, reason = c.INVALID_VALUE, f"a command holds a bad value ({error})"
    return status, reason
