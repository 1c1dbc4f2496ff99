"""Sessions on a Ray cluster. Ray finds each a free device; the server refers its client there."""

import contextlib
import hashlib
import itertools
import logging
import os
import secrets
import shutil
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from typing import Any

import ray
from msgspec.structs import replace
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from outboard.config.address import Address
from outboard.config.say import UserError, printable, say
from outboard.config.token import SECRET_BYTES
from outboard.protocol.messages import Description
from outboard.protocol.records import Hello, Referral, Refusal
from outboard.server.actor import Opened, Options, SessionActor
from outboard.server.log import log
from outboard.server.status import SessionStatus
from outboard.server.tokens import Grant

_FIRST_WAIT, _LATER_WAIT = 1.7, 0.8
"""How long a hello waits for a device: just less than a courier bears before it says that the
server is absent, and before it dials again."""

_ABANDONED_SECONDS = 6.0
"""A client that has not come back for this long loses its place. Couriers retry every 2 s."""

_EVICTION_SECONDS = 5.0
"""A session that has waited this long in a full cluster takes an orphan's device."""

_WATCH_SECONDS = 0.25

_numbers = itertools.count(1)


class _Actor(SessionActor):
    def open_here(self, *arguments: Any) -> Opened:
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        return self.open(host, *arguments)


class Fleet:
    def __init__(self, address: str, options: Options) -> None:
        self._address = address
        self.options = options
        self.placements: set[_Placement] = set()
        self._actors: Any = ray.remote(_Actor)

    def start(self, grants: list[Grant]) -> dict[int, Description]:
        _join(self._address)
        with self.actor() as actor:
            opened = self.open(actor, Grant("trial", b"", 0), b"", b"")
            if not ray.wait([opened], timeout=10)[0]:
                say("waiting for Ray to find a free device. `ray status` shows who holds them.")
            with _explained():
                ray.get(opened)
                return {0: ray.get(actor.describe.remote())}

    def tenant(self, grant: Grant) -> "FleetTenant":
        return FleetTenant(grant, self)

    def close(self) -> None:
        ray.shutdown()

    @contextlib.contextmanager
    def actor(self) -> Iterator[Any]:
        """It has a GPU to itself or, on a cluster with none, one of Ray's CPUs."""
        needs = {"num_gpus": 1, "num_cpus": 0} if _resource() == "GPU" else {"num_cpus": 1}
        actor = self._actors.options(scheduling_strategy="SPREAD", **needs).remote()
        try:
            yield actor
        finally:
            ray.kill(actor)

    def open(self, actor: Any, grant: Grant, session: bytes, secret: bytes) -> Any:
        digest = hashlib.sha256(secret).digest()
        return actor.open_here.remote(_stand_in(grant), session, digest, self.options)

    def evict(self) -> bool:
        """If no device is free, end the session that has been an orphan longest."""
        orphans = [each for each in self.placements.copy() if each.silent and not each.ending]
        if not orphans or ray.available_resources().get(_resource(), 0) >= 1:
            return False
        oldest = max(orphans, key=lambda each: each.silent)
        oldest.ending = "the client was silent, and its device was wanted."
        return True


class _Placement:
    """One session, from its first hello until its actor has gone."""

    def __init__(self, fleet: Fleet, grant: Grant, session: bytes, client: str) -> None:
        self._name = f"session {next(_numbers)} of {grant.name}"
        self._client = client
        self.settled = threading.Event()
        self.referral: Referral | None = None
        self.statuses: list[SessionStatus] = []
        self.began = self.wanted = time.monotonic()
        self.has_evicted = False
        self.ending = ""
        """Why the session must end, once it must."""
        self.thread = threading.Thread(target=self._run, args=(fleet, grant, session), daemon=True)
        self.thread.start()

    @property
    def silent(self) -> int:
        return max((status.silent for status in self.statuses), default=0)

    def _run(self, fleet: Fleet, grant: Grant, session: bytes) -> None:
        secret = secrets.token_bytes(SECRET_BYTES)
        fleet.placements.add(self)
        try:
            with _explained(), fleet.actor() as actor:
                if opened := self._get(fleet.open(actor, grant, session, secret)):
                    host, port = opened.address
                    self.referral = Referral(host, port, opened.fingerprint, secret)
                    log(f"{self._name} began, from {self._client}, on node {host}")
                    self.settled.set()
                    self._watch(actor, host)
        except UserError as error:
            self.ending = str(error)
        finally:
            fleet.placements.discard(self)
            seconds = time.monotonic() - self.began
            log(f"{self._name} ended after {seconds:.1f} s: {self.ending or 'its actor is done.'}")
            self.settled.set()

    def _watch(self, actor: Any, node: str) -> None:
        while (statuses := self._get(actor.watch.remote(_WATCH_SECONDS))) is not None:
            self.statuses = [replace(each, client=f"{each.client} on {node}") for each in statuses]

    def _get(self, reference: Any) -> Any:
        """None if the session is no longer wanted."""
        while not self.ending:
            if not self.statuses and time.monotonic() - self.wanted > _ABANDONED_SECONDS:
                self.ending = "its client did not come back."
                break
            with contextlib.suppress(ray.exceptions.GetTimeoutError):
                return ray.get(reference, timeout=2 * _WATCH_SECONDS)
        return None


class FleetTenant:
    cached = 0  # Each node keeps its own content cache.

    def __init__(self, grant: Grant, fleet: Fleet) -> None:
        self.grant = grant
        self._fleet = fleet
        self._lock = threading.Lock()
        self._placements: dict[bytes, _Placement] = {}
        self._closing = False

    def admit(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> Refusal:
        with self._lock:
            if hello.known or self._closing:
                return Refusal("session")
            if hello.session not in self._placements:
                if len(self._placements) >= self._fleet.options.quotas.token_sessions:
                    return Refusal("busy")
                placement = _Placement(self._fleet, self.grant, hello.session, client)
                self._placements[hello.session] = placement
            placement = self._placements[hello.session]
        placement.wanted = now = time.monotonic()
        if now - placement.began > _EVICTION_SECONDS and not placement.settled.is_set():
            placement.has_evicted = placement.has_evicted or self._fleet.evict()
        placement.settled.wait(max(_LATER_WAIT, placement.began + _FIRST_WAIT - now))
        return Refusal("queued", placement.referral)

    def monitor(self) -> list[SessionStatus]:
        with self._lock:
            placements = self._placements.items()
            self._placements = {name: each for name, each in placements if each.thread.is_alive()}
            return [status for each in self._placements.values() for status in each.statuses]

    def warm(self) -> None:
        """A spare would keep a device from the cluster's other users."""

    def close(self, *, revoked: bool) -> None:
        with self._lock:
            self._closing = True
            for placement in self._placements.values():
                placement.ending = "its token was revoked." if revoked else "the server stopped."

    def wait(self, *, revoked: bool) -> None:
        for placement in list(self._placements.values()):
            placement.thread.join()
        if revoked:
            clear: Any = ray.remote(_clear)
            for node in ray.nodes():  # type: ignore[no-untyped-call]
                if node["Alive"]:
                    there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                    task = clear.options(num_cpus=0, scheduling_strategy=there)
                    task.remote(_stand_in(self.grant))


def _resource() -> str:
    return "GPU" if ray.cluster_resources().get("GPU") else "CPU"


def _stand_in(grant: Grant) -> Grant:
    """Names a token's folder on a node, and does not give the token away."""
    return replace(grant, secret=hashlib.sha256(grant.secret).digest())


def _clear(grant: Grant) -> None:
    shutil.rmtree(grant.folder, ignore_errors=True)


def _join(address: str) -> None:
    if os.environ.get("RAY_AUTH_MODE", "").lower() != "token":
        raise UserError(
            "without Ray's authentication, whoever reaches a node can run code beside the "
            "workers. Set RAY_AUTH_MODE=token, here and for `ray start`."
        )
    if os.environ.get("RAY_USE_TLS", "").lower() not in ("1", "true", "0", "false"):
        raise UserError(
            "without TLS, Ray sends its token in the clear. Set RAY_USE_TLS=1 and Ray's "
            "certificate, here and for `ray start`, as docs/fleet.md shows. "
            "On a network that you trust, set RAY_USE_TLS=0."
        )
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":  # Ray would keep trying for minutes.
            socket.create_connection(Address.parse(address), 5).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise UserError(
            f"cannot join the Ray cluster at {address} ({printable(str(error), 200)}). "
            "Check that `ray status` works on this machine."
        ) from None


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise UserError(f"on a node, {printable(str(error.cause))}") from None
    except ray.exceptions.RayError as error:
        last = str(error).strip().splitlines()[-1]
        raise UserError(
            f"its node or its actor has gone ({printable(last, 200)}). "
            "Check `ray status`, and that each node has this Outboard."
        ) from None
