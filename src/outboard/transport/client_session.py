"""The courier's side of a session: when to dial, and what to tell the driver.

`protocol.states` has its states, and all the ways from one to another.
"""

import contextlib
import os
import select
import threading
import time
from typing import Literal

from outboard.config import pairings, paths, settings, store
from outboard.config.address import Address
from outboard.config.debug import debug
from outboard.config.say import UserError, printable
from outboard.config.token import Token
from outboard.engine.journal import Changed, Measured, Record
from outboard.protocol.arena import Arena
from outboard.protocol.client_end import ClientEnd, Refused
from outboard.protocol.coding import Index
from outboard.protocol.frames import Frame
from outboard.protocol.messages import (
    Absent,
    Link,
    Lost,
    Notice,
    ProtocolError,
    Resumed,
    Stalled,
    encode,
)
from outboard.protocol.records import CloseRecord, Referral
from outboard.protocol.states import CLIENT, Client, Event
from outboard.transport import descriptions, reasons, spawn, telemetry, tls
from outboard.transport.channel import Channel
from outboard.transport.dialler import Dialler
from outboard.transport.pipe import Pipe
from outboard.transport.preloading import preload_codecs

_TICK = 0.1
_QUIET_SECONDS = 1.0
_CLOSING_SECONDS = 3.0
_SLOW_ROUND_TRIP = 0.003
_INDEX_VERSION = 1

_LONGEST_PAUSE = {Client.RESUMING: 0.25, Client.CLOSING: 0.25, Client.STALLED: 1.0}
"""Seconds between attempts that fail. A server that has never answered is tried every 2 s."""


def run(dialler: Dialler, patience: float, device: int = 0) -> None:
    """Serve the driver until the session is over. `patience` is the silence that is a stall."""
    channel = spawn.inherited_channel()
    try:
        _ClientSession(channel, dialler, patience, device).run()
    except UserError as error:
        channel.send(Frame(encode([Lost(str(error), "refused")])))
    while channel.unsent:
        select.select([], [channel], [])
        channel.flush()


class _ClientSession:
    def __init__(self, channel: Channel, dialler: Dialler, patience: float, device: int) -> None:
        self._device = device
        self._referrer = b""
        """The fingerprint of the server that referred this session to a node of its fleet."""
        self._dialler = dialler
        self._address = dialler.address
        self._patience = patience
        self._token = pairings.token_for(self._address)
        owner = tls.fingerprint(self._token.fingerprint + self._token.secret)
        self._index_path = paths.cache() / "sent" / owner[:12].hex()
        self._index = Index(store.read(self._index_path, dict[bytes, int], _INDEX_VERSION))
        chosen = settings.load()
        self._may_idle = chosen.policy in ("auto", "energy")
        """Whether the program may never use this server, and so never need the codecs."""
        copies = chosen.memory // 8  # A quarter, shared by the two directions.
        arena = Arena(spawn.inherited_memory())
        self._end = ClientEnd(arena, time.monotonic, os.urandom(16), copies, self._index)
        self._end.encoder.codecs.loaded = False
        self._pipe = Pipe(channel, self._end, dialler.wakeup)
        self._state = Client.STARTING
        self._entered = self._attached = time.monotonic()
        self._dial_at = self._entered + _QUIET_SECONDS
        self._pause = 0.0
        self._absence = ""
        self._loading = False
        self._recorded: Link | None = None
        self._cut_at = 0.0
        self._telemetry = telemetry.connect([descriptions.member_name(self._address, device)])

    def run(self) -> None:
        while self._state is not Client.ENDED:
            try:
                self._move_bytes()
            except Refused as refusal:
                self._refused(refusal)
            except ProtocolError as error:
                self._lose(reasons.broken(self._address, error), "refused")
            self._take_dialled()
            self._check_time()
            if self._end.known:
                self._record_link()
                self._load_filters()

    # Changes of state

    def _on(self, event: Event) -> None:
        before, after = self._state, CLIENT[self._state].get(event)
        if after is None:
            return
        self._state, self._entered = after, time.monotonic()
        debug("courier", f"{self._address}: {before.name} to {after.name}, on {event.name}")
        if after is Client.OPEN:
            self._pause = 0.0
            if before is Client.STALLED:
                self._tell(Resumed())
            if self._cut_at:
                self._record(Changed(0, self._cut_at, "cut"), Changed(0, self._entered, "resumed"))
                self._cut_at = 0.0
        elif after is Client.STALLED:
            self._tell(Stalled(reasons.silent(self._address, self._patience)))
        elif after is Client.CLOSING:
            self._save()
            self._end.close(CloseRecord(0, 0.0))
        elif after is Client.ENDED and before is not Client.CLOSING:
            self._save()

    def _unreached(self, reason: str) -> None:
        self._on(Event.UNREACHED)
        if self._state is Client.ABSENT and reason != self._absence:
            self._absence = reason
            self._tell(Absent(reason))

    def _lose(self, reason: str, cause: Literal["link", "crash", "refused"]) -> None:
        if self._state is not Client.ENDED:
            self._on(Event.OVER)
            self._tell(Lost(reason, cause))

    # Where events come from

    def _move_bytes(self) -> None:
        end, pipe = self._end, self._pipe
        connected, heard = pipe.connection is not None, end.heard

        def on_read() -> None:
            if end.heard > heard:
                self._on(Event.HEARD)

        seconds = _TICK if connected else min(_TICK, self._dial_at - time.monotonic())
        pipe.run(seconds, None if self._state is Client.OPEN and end.inbox.total else on_read)
        if close := end.peer_close:
            self._lose(f"{self._address}: {printable(close.reason)}", close.cause)
        if connected and not pipe.connection:
            self._on(Event.CUT)
            self._failed(ConnectionResetError())
        if not pipe.channel:
            self._on(Event.CLOSE if end.known or pipe.connection else Event.OVER)

    def _refused(self, refusal: Refused) -> None:
        self._pipe.detach()
        reason = reasons.refused(self._address, refusal.cause)
        if refusal.referral and not self._referrer:
            self._follow(refusal.referral)
        elif refusal.cause in ("busy", "queued", "starting") and not self._end.known:
            self._unreached(reason)
            self._dial_later()
        else:
            self._lose(reason, "link" if refusal.cause in ("session", "starting") else "refused")

    def _take_dialled(self) -> None:
        while self._dialler.results and self._state is not Client.ENDED:
            result = self._dialler.results.popleft()
            if isinstance(result, OSError):
                debug("courier", f"cannot connect to {self._dialler.address}: {result!r}")
                self._failed(result)
            else:
                self._greet(result)

    def _is_quiet(self) -> bool:
        """Whether an answer is overdue. A distant server's take longer."""
        return self._end.silence > _QUIET_SECONDS + min(2 * self._end.round_trip, _QUIET_SECONDS)

    def _check_time(self) -> None:
        self._end.tick()
        now, quiet, connection = time.monotonic(), self._is_quiet(), self._pipe.connection
        if self._end.silence > self._patience:
            self._on(Event.SILENT)
        elif quiet:
            self._on(Event.QUIET)
        age = now - self._entered
        if self._state is Client.STARTING and age > min(2.0, self._patience / 2):
            if connection:
                self._unreached(reasons.slow(self._address))
            else:
                self._unreached(reasons.unreachable(self._address, TimeoutError()))
        elif self._state is Client.CLOSING and age > _CLOSING_SECONDS:
            self._on(Event.OVER)
        wanted = self._state is not Client.ENDED and (not connection or quiet)
        if wanted and now >= self._dial_at:
            self._dial_at = now + max(_QUIET_SECONDS, self._pause)
            self._dialler.dial()

    # Dialling

    def _follow(self, referral: Referral) -> None:
        self._referrer = self._token.fingerprint
        self._token = Token(referral.fingerprint, referral.secret)
        self._dialler.address = Address(referral.host, referral.port)
        self._entered = self._dial_at = time.monotonic()

    def _greet(self, dialled: tls.Dialled) -> None:
        now = time.monotonic()
        # The old connection may have woken up, or a newer one may still be awaiting its welcome.
        fresh = now - self._attached < max(_QUIET_SECONDS, 3 * dialled.round_trip)
        if (
            self._pipe.connection and (fresh or not self._is_quiet())
        ) or dialled.fingerprint == self._referrer:
            dialled.connection.close()
        elif dialled.fingerprint != self._token.fingerprint:
            self._lose(reasons.impostor(self._address), "refused")
        else:
            if self._end.known:
                self._cut_at = self._end.heard
            hello = self._end.hello(self._token.secret, dialled.round_trip, self._device)
            self._pipe.attach(dialled.connection, hello)
            self._attached, self._dial_at = now, now + _QUIET_SECONDS

    def _failed(self, error: OSError) -> None:
        if self._pipe.connection:
            return
        known, refused = self._end.known, isinstance(error, ConnectionRefusedError)
        if self._referrer and (refused or not known):
            self._lose(reasons.node(self._address, self._dialler.address), "link")
        elif known and refused:  # Sessions live in the process that listens.
            self._lose(reasons.stopped(self._address), "link")
        else:
            self._unreached(reasons.unreachable(self._address, error))
            self._end.expect()
            self._dial_later()

    def _dial_later(self) -> None:
        self._dial_at = time.monotonic() + self._pause
        self._pause = min(max(0.02, 1.5 * self._pause), _LONGEST_PAUSE.get(self._state, 2.0))

    # What goes on beside the session

    def _load_filters(self) -> None:
        """Import numpy, if this link will need it, before a payload has to wait for it."""
        encoder = self._end.encoder

        def load() -> None:
            preload_codecs()
            encoder.codecs.loaded = True

        slow = self._end.inbox.total and self._end.round_trip > _SLOW_ROUND_TRIP
        if not self._loading and ((slow and not self._may_idle) or encoder.codecs.wanted):
            self._loading = True
            threading.Thread(target=load, daemon=True).start()

    def _save(self) -> None:
        """The index goes first: `outboard run` waits for telemetry, and the next run reads it."""
        if self._index.changed:
            with contextlib.suppress(OSError):
                store.write(self._index_path, dict(self._index.sizes), _INDEX_VERSION)
        if self._telemetry:
            self._record_link()
            self._telemetry.close()
            self._telemetry = None

    def _record_link(self) -> None:
        if self._telemetry and (link := self._end.link()) != self._recorded:
            self._recorded = link
            self._record(Measured(0, time.monotonic(), link))

    def _record(self, *records: Record) -> None:
        if self._telemetry:
            self._telemetry.write(list(records))

    def _tell(self, notice: Notice) -> None:
        debug("courier", f"{self._address}: {notice}")
        if self._pipe.channel:
            self._pipe.channel.send(Frame(encode([notice])))
