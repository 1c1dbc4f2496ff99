"""A courier's session from first hello to close: when to dial, and what to tell the driver."""

import contextlib
import os
import select
import threading
import time
from typing import Literal, NoReturn

from outboard.config import pairings, paths, settings, store
from outboard.config.address import Address
from outboard.config.say import UserError, printable
from outboard.config.token import Token
from outboard.engine.journal import Changed, Measured, Record
from outboard.protocol.arena import Arena
from outboard.protocol.client_end import ClientEnd, Refused
from outboard.protocol.coding import Index
from outboard.protocol.frames import Frame
from outboard.protocol.messages import Absent, Link, Lost, ProtocolError, encode
from outboard.protocol.records import Close, Referral
from outboard.transport import descriptions, reasons, spawn, telemetry, tls
from outboard.transport.channel import Channel
from outboard.transport.dialler import Dialler
from outboard.transport.pipe import Pipe
from outboard.transport.preloading import preload_codecs

_TICK = 0.1
_SUSPICIOUS_SILENCE = 1.0
_CLOSING_SECONDS = 3.0
_SLOW_ROUND_TRIP = 0.003
_INDEX_VERSION = 1


class _Over(Exception):
    def __init__(self, lost: Lost) -> None:
        self.lost = lost


def carry(dialler: Dialler, patience: float, device: int = 0) -> None:
    channel = spawn.inherited_channel()
    try:
        lost = _ClientSession(channel, dialler, patience, device).run()
    except UserError as error:
        lost = Lost(str(error), "refused")
    if lost:
        channel.send(Frame(encode([lost])))
        while channel.unsent:
            select.select([], [channel], [])
            channel.flush()


class _ClientSession:
    def __init__(self, channel: Channel, dialler: Dialler, patience: float, device: int) -> None:
        self._channel = channel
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
        copies = settings.load().memory // 8  # A quarter, shared by the two directions.
        arena = Arena(spawn.inherited_memory())
        self._end = ClientEnd(arena, time.monotonic, os.urandom(16), copies, self._index)
        self._end.encoder.filters_loaded = False
        self._pipe = Pipe(channel, self._end, dialler.bell)
        self._began = self._attached = time.monotonic()
        self._dial_at = self._began + _SUSPICIOUS_SILENCE
        self._pause = 0.0
        self._said_absent = False
        self._loading = False
        self._recorded: Link | None = None
        self._cut_at = 0.0
        self._telemetry = telemetry.connect([descriptions.member_name(self._address, device)])

    def run(self) -> Lost | None:
        """Returns None if it was the driver that ended the session."""
        lost = None
        try:
            while self._pipe.channel:
                self._step()
        except _Over as over:
            lost = over.lost
        except ProtocolError as error:
            lost = Lost(reasons.broken(self._address, error), "refused")
        if self._telemetry:
            self._record_link()
            self._telemetry.close()
        if self._index.changed:
            with contextlib.suppress(OSError):
                store.write(self._index_path, dict(self._index.sizes), _INDEX_VERSION)
        if not lost:
            self._take_leave()
        return lost

    def _step(self) -> None:
        end, pipe = self._end, self._pipe
        connected = pipe.connection is not None
        try:
            pipe.run(_TICK if connected else min(_TICK, self._dial_at - time.monotonic()))
        except Refused as refusal:
            reason = reasons.refused(self._address, refusal.cause)
            pipe.detach()
            if refusal.referral and not self._referrer:
                return self._follow(refusal.referral)
            if refusal.cause not in ("busy", "queued"):
                self._give_up(reason, "link" if refusal.cause == "session" else "refused")
            self._absent(reason)
        if end.peer_close:
            self._give_up(
                f"{self._address}: {printable(end.peer_close.reason)}", end.peer_close.cause
            )
        if connected and not pipe.connection:
            self._failed(ConnectionResetError())
        while self._dialler.results:
            result = self._dialler.results.popleft()
            if isinstance(result, OSError):
                self._failed(result)
            else:
                self._greet(result)
        if 0 < self._cut_at < end.heard:
            self._record(Changed(0, self._cut_at, "cut"), Changed(0, end.heard, "resumed"))
            self._cut_at = 0.0
        end.tick()
        self._mind_silence()
        if end.known:
            self._record_link()
            self._load_filters()

    def _follow(self, referral: Referral) -> None:
        self._referrer = self._token.fingerprint
        self._token = Token(referral.fingerprint, referral.secret)
        self._dialler.address = Address(referral.host, referral.port)
        self._began = self._dial_at = time.monotonic()

    def _greet(self, dialled: tls.Dialled) -> None:
        now = time.monotonic()
        # The old connection may have woken up, or a newer one may still be awaiting its welcome.
        fresh = now - self._attached < max(_SUSPICIOUS_SILENCE, 3 * dialled.round_trip)
        if (
            self._pipe.connection and (fresh or self._end.silence < _SUSPICIOUS_SILENCE)
        ) or dialled.fingerprint == self._referrer:
            dialled.connection.close()
        elif dialled.fingerprint != self._token.fingerprint:
            self._give_up(reasons.impostor(self._address), "refused")
        else:
            if self._end.known:
                self._cut_at = self._end.heard
            hello = self._end.hello(self._token.secret, dialled.round_trip, self._device)
            self._pipe.attach(dialled.connection, hello)
            self._attached, self._dial_at = now, now + _SUSPICIOUS_SILENCE

    def _failed(self, error: OSError) -> None:
        if self._pipe.connection:
            return
        known = self._end.known
        if self._referrer and (not known or isinstance(error, ConnectionRefusedError)):
            self._give_up(reasons.node(self._address, self._dialler.address), "link")
        if known and isinstance(error, ConnectionRefusedError):
            reason = f"{self._address} has stopped serving. Run `outboard serve` there again."
            self._give_up(reason, "link")
        self._absent(reasons.unreachable(self._address, error))
        if self._end.heard > self._attached:
            self._pause, self._attached = 0.0, self._end.heard
        self._end.expect()
        self._dial_at = time.monotonic() + self._pause
        self._pause = min(max(0.02, 1.5 * self._pause), 0.25 if known else 2.0)

    def _mind_silence(self) -> None:
        now, silence = time.monotonic(), self._end.silence
        if self._end.known and silence > self._patience:
            self._give_up(reasons.silent(self._address, self._patience), "link")
        if now - self._began > min(2.0, self._patience / 2):
            self._absent(reasons.unreachable(self._address, TimeoutError()))
        # A connection that has gone quiet is kept, while a second one tries the current route.
        if now >= self._dial_at and (not self._pipe.connection or silence > _SUSPICIOUS_SILENCE):
            self._dial_at = now + max(_SUSPICIOUS_SILENCE, self._pause)
            self._dialler.dial()

    def _record_link(self) -> None:
        if self._telemetry and (link := self._end.link()) != self._recorded:
            self._recorded = link
            self._record(Measured(0, time.monotonic(), link))

    def _load_filters(self) -> None:
        """Import numpy, if this link will need it, before a payload has to wait for it."""
        encoder = self._end.encoder

        def load() -> None:
            preload_codecs()
            encoder.filters_loaded = True

        slow = self._end.inbox.total and self._end.round_trip > _SLOW_ROUND_TRIP
        if not self._loading and (slow or encoder.filters_wanted):
            self._loading = True
            threading.Thread(target=load, daemon=True).start()

    def _take_leave(self) -> None:
        """Tell the server, so that it need not keep an orphan; it answers by closing."""
        self._end.close(Close(0, 0.0))
        until = time.monotonic() + _CLOSING_SECONDS
        with contextlib.suppress(ProtocolError, Refused):
            while self._pipe.connection and not self._end.peer_close and time.monotonic() < until:
                self._pipe.run(_TICK)

    def _absent(self, reason: str) -> None:
        if not self._said_absent and not self._end.known:
            self._said_absent = True
            self._channel.send(Frame(encode([Absent(reason)])))

    def _record(self, *records: Record) -> None:
        if self._telemetry:
            self._telemetry.write(list(records))

    def _give_up(self, reason: str, cause: Literal["link", "crash", "refused"]) -> NoReturn:
        raise _Over(Lost(reason, cause))
