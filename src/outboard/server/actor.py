"""One session on a node of a fleet: the Ray actor, which needs nothing of Ray itself.

The client connects straight to it, over TLS with a key that never leaves the node. What passes
through Ray is no secret: a fingerprint, and digests of the session's secret and of the token's.
"""

import hashlib
import hmac
import os
import select
import ssl
import threading
import time
from pathlib import Path
from typing import NamedTuple

from outboard.config.address import Address
from outboard.protocol.messages import Description
from outboard.protocol.records import Hello, Refusal
from outboard.server import identity
from outboard.server.listener import Listener
from outboard.server.server import check_confinement
from outboard.server.status import SessionStatus
from outboard.server.tenant import Tenant
from outboard.server.tokens import Grant
from outboard.server.workers import Worker, Workers

_PATROL_SECONDS = 0.05


class Opened(NamedTuple):
    address: Address
    fingerprint: bytes


class _OneWorker:
    """The node's device is this session's alone, so there is never a spare."""

    def __init__(self, device: str, folder: Path) -> None:
        self.workers = Workers(device)
        self.workers.warm(folder)

    def take(self, folder: Path, device: int) -> Worker:
        return self.workers.take(folder)

    def warm(self, folder: Path) -> None:
        pass

    def dismiss(self, folder: Path) -> None:
        self.workers.dismiss(folder)


class SessionActor:
    def open(
        self, host: str, grant: Grant, session: bytes, digest: bytes, device: str, unconfined: bool
    ) -> Opened:
        """Start a worker, and admit `session` if its secret has this digest."""
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        check_confinement(Address(host), unconfined)
        self._session, self._digest = session, digest
        self._begun = False
        self._supply = _OneWorker(device, grant.folder)
        self._tenant = Tenant(grant, self._supply)
        context, fingerprint = identity.fleeting()
        self._listener = Listener(Address(host, 0), context)
        threading.Thread(target=self._listen, daemon=True).start()
        return Opened(self._listener.address, fingerprint)

    def describe(self) -> Description:
        return self._supply.workers.describe(self._tenant.grant.folder)

    def watch(self, seconds: float) -> list[SessionStatus] | None:
        """The session's status after this long, or None as soon as it is over."""
        until = time.monotonic() + seconds
        while True:
            begun = self._begun
            statuses = self._tenant.patrol()
            if begun and not statuses:
                self._tenant.wait(revoked=False)
                return None
            if time.monotonic() > until:
                return statuses
            time.sleep(_PATROL_SECONDS)

    def _listen(self) -> None:
        poll = select.poll()
        poll.register(self._listener.socket, select.POLLIN)
        while True:
            if poll.poll(1000):
                self._listener.accept(self._admit)
            self._listener.evict()

    def _admit(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> Refusal | None:
        known = hmac.compare_digest(hashlib.sha256(hello.secret).digest(), self._digest)
        if not known or hello.session != self._session:
            return Refusal("token")
        refusal = self._tenant.admit(connection, hello, client)
        self._begun = True
        return refusal
