"""The pool of this process: which members it has, and the one door to the engine.

Every method is called with the driver's lock held.
"""

import contextlib
import os
import time
from collections.abc import Callable
from functools import cached_property, partial
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any, NamedTuple

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region
from outboard.config import pairings, settings
from outboard.config.limits import INLINE_BYTES
from outboard.config.say import UserError, say
from outboard.driver import callbacks, host, prespawn
from outboard.driver.arena import ReservedArena
from outboard.driver.builds import StoredBuilds
from outboard.driver.disk import SpillFile
from outboard.driver.loop import ANALYST, Loop
from outboard.driver.promises import adds_promises, shortfall
from outboard.driver.pump import Failed, Pump
from outboard.driver.recording import Recording
from outboard.engine.engine import Engine
from outboard.engine.events import Event, Write
from outboard.engine.journal import START
from outboard.engine.member import Member
from outboard.planner.fixed import FixedPlanner
from outboard.protocol.messages import Description
from outboard.transport import descriptions, spawn
from outboard.transport.channel import Channel
from outboard.worker import icd_scan

if TYPE_CHECKING:
    from outboard.driver.recorder import Recorder

_SILENCE_SECONDS = 4.0
"""How long a silent server is borne where another member could take over. Radios stall for 3 s."""


class _Seat(NamedTuple):
    """A member that the settings call for."""

    name: str
    key: str
    """What its description is remembered under."""
    remote: bool
    server: str = ""
    device: int = 0


class Pool:
    engine: Engine
    give: Callable[[Event], None]
    """Hands the engine a command. Call `submitted` once the objects are in order again."""
    descriptions: list[Description]
    """Frozen at the start: those that the pooled device is described from, the local one first."""
    absent: list[Description]
    """Those of the members that were not there at the start, and may join later."""
    servers: list[Description]
    """Those of the `descriptions` that are servers'."""
    shown: dict[str, Any]
    """The pooled device's answers, once the program can have seen them."""

    def __init__(self) -> None:
        self._pump: Pump | None = None
        self._disk = SpillFile()
        self._recording: Recording | None = None
        self.recorder: Recorder | None = None
        self.descriptions, self.absent, self.servers, self.shown = [], [], [], {}

    @cached_property
    def _settings(self) -> settings.Settings:
        return settings.load()

    @cached_property
    def _seats(self) -> list[_Seat]:
        try:
            chosen = self._settings
            servers = () if chosen.policy == "local" else chosen.servers or pairings.paired()
        except UserError as error:
            say(str(error))
            return []
        seats = [
            _Seat(name, name, True, str(address), device)
            for address in servers
            for device in (descriptions.offered(address) if chosen.policy != "remote" else [0])
            for name in [descriptions.member_name(address, device)]
        ]
        if not seats and chosen.policy.startswith(("remote", "split")):
            say(f"policy {chosen.policy} needs a server. Run `outboard pair HOST`.")
            return []
        if chosen.policy != "remote" and (drivers := icd_scan.fingerprint(chosen.device)):
            seats.insert(0, _Seat("the local device", drivers, False))
        if not seats:
            server = "" if chosen.policy == "local" else " and no server is paired"
            say(f"this machine has no OpenCL driver{server}. Run `outboard doctor`.")
        return seats

    def exists(self) -> bool:
        return bool(self._seats)

    @property
    def sole_server(self) -> bool:
        return len({seat.server for seat in self._seats}) == 1 and self._seats[0].remote

    @property
    def chosen_type(self) -> str:
        return self._settings.type

    def remembered(self) -> list[Description | None]:
        """Each member's device as it was last seen. This starts nothing."""
        return [descriptions.remembered(seat.key) for seat in self._seats]

    def start(self, failed: Failed) -> None:
        if self.descriptions:
            os.fstat(self._memory)  # The program may have closed it since.
            return
        if not self._seats:
            raise CLError(cl.DEVICE_NOT_AVAILABLE)
        if not self._pump:
            self._open(failed)
        members = self.engine.members
        self.wait(lambda: all(map(self._is_settled, members)))
        known = [(each.description, each.gone) for each in members if each.description]
        self.descriptions = [description for description, gone in known if not gone]
        self.absent = [description for description, gone in known if gone]
        self.servers = self.descriptions[not members[0].remote and not members[0].gone :]
        if not self.descriptions:
            raise CLError(cl.DEVICE_NOT_AVAILABLE)

    def _is_settled(self, member: Member) -> bool:
        """Whether the device can be described without waiting for this member to answer.

        A pool that goes on without a server promises what only the server has once it is there.
        """
        if member.ready or member.gone:
            return True
        local = self.engine.members[0].description
        if member.description is None or local is None:
            return False
        return member in self.engine.membership.expected or not adds_promises(
            member.description, local
        )

    def _open(self, failed: Failed) -> None:
        chosen, seats = self._settings, self._seats
        callbacks.start()
        self._memory, mapping = prespawn.shared_memory()
        arena = ReservedArena(mapping)
        members = [Member(index, seat.name, seat.remote, arena) for index, seat in enumerate(seats)]
        for member, seat in zip(members, seats, strict=True):
            member.description = descriptions.remembered(seat.key)
        self.engine = engine = Engine(
            members,
            arena,
            chosen.policy,
            time.monotonic,
            disk=self._disk,
            lineage_bytes=chosen.memory * 3 // 4,
            analyst="own" if all(map(PathFinder.find_spec, ("clang", "islpy"))) else "server",
            cache=StoredBuilds(),
            patience=chosen.patience,
            admit=self._admit,
            run_ahead=chosen.run_ahead,
        )
        if not isinstance(engine.planner, FixedPlanner):
            from outboard.driver import costs  # Only a pool that plans pays for the import.

            costs.recall(engine.planner, chosen)
        if Recording.is_wanted():
            self._recording = Recording(engine)
        self._loop = loop = Loop(engine, self._start, say, partial(host.show, 1))
        loop.ring()
        prespawn.abandon()
        self._pump = pump = Pump(loop, failed)
        # The calls that every command makes go straight to the pump.
        self.give = loop.give
        self.submitted = pump.submitted  # type: ignore[method-assign]
        if self._recording:
            self.wait = self._recording.timed(pump.wait)  # type: ignore[method-assign, assignment]
        if folder := os.environ.get("OUTBOARD_RECORD"):
            self._record(folder)

    def _record(self, folder: str) -> None:
        from outboard.driver.recorder import Recorder

        if len(self._seats) > 1:
            say("OUTBOARD_RECORD needs a pool of one device. Run with `--policy local`.")
            return
        self.recorder = recorder = Recorder(folder)
        self.give = self._loop.give = recorder.giving(self.give)  # type: ignore[method-assign, assignment]
        self.flush = recorder.flushing(self.flush)  # type: ignore[method-assign]
        self.wait = recorder.waiting(self.wait)  # type: ignore[method-assign]

    def _start(self, peer: int) -> Channel:
        if peer == ANALYST:
            return spawn.start("outboard.worker.analyst")
        chosen, seat = self._settings, self._seats[peer]
        if seat.remote:
            silence = chosen.patience if self.sole_server else _SILENCE_SECONDS
            command = [prespawn.COURIER, seat.server, str(silence), str(seat.device)]
        else:
            command = [prespawn.WORKER, *prespawn.choosing(chosen.device)]
        return prespawn.start(*command, memory=self._memory)

    def _admit(self, member: Member, description: Description) -> str:
        """Remember a device. If it falls short of what the program was told, say how."""
        if description != member.description:
            with contextlib.suppress(OSError):
                descriptions.remember(self._seats[member.index].key, description)
        if self.shown and (name := shortfall(description, self.shown)):
            return (
                f"{member.name} does not match the CL_DEVICE_{name} that this program was told "
                "of, so it will join from the next run on."
            )
        return ""

    def submitted(self) -> bool:
        """Call after giving the engine a command. True if `congested` is worth a look."""
        return False

    def flush(self) -> None:
        if self._pump:
            self._pump.flush()

    def write(self, buffer: Buffer, region: Region, source: memoryview) -> None:
        if len(source) <= INLINE_BYTES:
            self.give(Write(buffer, region, source))
            return
        for event in self.engine.executor.writer.events(buffer, region, source):
            self.give(event)
            if self._pump and self._loop.sent:
                self._pump.exchange()

    def wait(self, done: Callable[[], bool], call: int = START) -> None:
        """Block until `done()`, with the lock released meanwhile. `call` is for the journal."""
        assert self._pump is not None
        self._pump.wait(done)

    def wake(self) -> None:
        """Have waiting threads look again at what they wait for."""
        if self._pump:
            self._pump.wake()

    @property
    def congested(self) -> bool:
        return self.engine.congested

    def close(self) -> None:
        """The program is exiting. Members end when its sockets close."""
        if self._recording:
            self._recording.close()
        if self.recorder:
            self.recorder.close()
        if self._pump and not isinstance(self.engine.planner, FixedPlanner):
            from outboard.driver import costs

            costs.keep(self.engine.planner)

    def forget(self) -> None:
        """In a forked child: let go of the parent's members, without touching what they share."""
        if self._pump:
            for channel in self._loop.channels.values():
                channel.close()
            os.close(self._memory)
            self._disk.close()
        if self._recording:
            self._recording.forget()
        prespawn.abandon()
        self.__dict__.clear()
        Pool.__init__(self)


pool = Pool()
