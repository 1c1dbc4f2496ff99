"""One session on a node of a fleet: the Ray actor, which needs nothing of Ray itself.

The client connects straight to it, over TLS with a key that never leaves the node. What passes
through Ray is no secret: a fingerprint, and digests of the session's secret and of the token's.
"""

import hashlib
import hmac
import os
import ssl
import time
from pathlib import Path
from typing import NamedTuple

from outboard.config.address import Address
from outboard.config.quotas import Quotas
from outboard.protocol.messages import Description
from outboard.protocol.records import Hello, Refusal
from outboard.server import identity
from outboard.server.listener import Listener
from outboard.server.orphans import Orphans
from outboard.server.server import check_confinement
from outboard.server.status import SessionStatus
from outboard.server.tenant import Tenant
from outboard.server.tokens import Grant
from outboard.server.workers import Worker, Workers, create_device_nodes

_MONITOR_SECONDS = 0.05


class Options(NamedTuple):
    """What the server's operator chose."""

    device: str
    unconfined: bool
    quotas: Quotas


class Opened(NamedTuple):
    address: Address
    fingerprint: bytes


class _OneWorker:
    """The node's device is this session's alone, so there is never a spare."""

    def __init__(self, options: Options, folder: Path) -> None:
        self.workers = Workers(options.device, options.quotas.memory_bytes)
        self.workers.warm(folder)

    def take(self, folder: Path, device: int) -> Worker:
        return self.workers.take(folder)

    def warm(self, folder: Path) -> None:
        pass

    def dismiss(self, folder: Path) -> None:
        self.workers.dismiss(folder)


class SessionActor:
    def open(
        self, host: str, grant: Grant, session: bytes, digest: bytes, options: Options
    ) -> Opened:
        """Start a worker, and admit `session` if its secret has this digest."""
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        if "HIP_VISIBLE_DEVICES" in os.environ:
            # Ray names an actor's AMD GPU to HIP alone. AMD's OpenCL reads another variable.
            os.environ["GPU_DEVICE_ORDINAL"] = os.environ["HIP_VISIBLE_DEVICES"]
        check_confinement(Address(host), options.unconfined)
        create_device_nodes(options.device)
        self._session, self._digest = session, digest
        self._begun = False
        self._source = _OneWorker(options, grant.folder)
        self._tenant = Tenant(grant, self._source, options.quotas, Orphans())
        context, fingerprint = identity.fleeting()
        self._listener = Listener(Address(host, 0), context)
        self._listener.start(self._admit)
        return Opened(self._listener.address, fingerprint)

    def describe(self) -> Description:
        return self._source.workers.describe(self._tenant.grant.folder)

    def watch(self, seconds: float) -> list[SessionStatus] | None:
        """The session's status after this long, or None as soon as it is over."""
        until = time.monotonic() + seconds
        while True:
            begun = self._begun
            statuses = self._tenant.monitor()
            if begun and not statuses:
                self._tenant.wait(revoked=False)
                return None
            if time.monotonic() > until:
                return statuses
            time.sleep(_MONITOR_SECONDS)

    def _admit(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> Refusal | None:
        known = hmac.compare_digest(hashlib.sha256(hello.secret).digest(), self._digest)
        if not known or hello.session != self._session:
            return Refusal("token")
        refusal = self._tenant.admit(connection, hello, client)
        self._begun = True
        return refusal
