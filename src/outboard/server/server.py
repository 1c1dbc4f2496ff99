"""The server: it lets clients in, and keeps its tenants in step with the tokens on disk."""

import contextlib
import ipaddress
import os
import resource
import ssl
import threading
import time

from outboard.config.address import Address
from outboard.config.say import UserError, say
from outboard.protocol.records import Hello, Refusal, Welcome
from outboard.server import tokens
from outboard.server.backend import Backend, Tenancy
from outboard.server.listener import Listener
from outboard.server.log import log
from outboard.server.status import ServerStatus, StatusFile
from outboard.worker import confine

_MONITOR_SECONDS = 0.25
_STARTING_SECONDS = 0.8
"""How long a hello waits for a server that is starting: less than a courier waits to dial again."""


class Server:
    """Once made it is listening and its device works. `run` serves until `stop`."""

    def __init__(self, listen: Address, backend: Backend, *, unconfined: bool = False) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # A session takes four files.
        self._lock = threading.Lock()
        self._tenants: dict[tokens.Grant, Tenancy] = {}
        self.announced = False
        self._ready = threading.Event()
        self._stopping = False
        self._complaint = ""
        self._started = time.time()
        with contextlib.ExitStack() as undo:
            self._listener = Listener(listen)
            undo.callback(self._listener.close)
            self.address = self._listener.address
            self._confined = check_confinement(self.address, unconfined)
            self._listener.start(self._admit)
            self._backend = backend
            undo.callback(self._backend.close)
            grants = tokens.listed()
            self._descriptions = self._backend.start(grants)
            self._tenants = {grant: self._backend.tenant(grant) for grant in grants}
            self.devices = [str(each.info["NAME"]) for each in self._descriptions.values()]
            self._status_file = StatusFile()
            undo.callback(self._status_file.close)
            self._undo = undo.pop_all()
        self._monitor()

    def run(self) -> None:
        self._ready.set()
        with self._undo:
            try:
                while not self._stopping:
                    time.sleep(_MONITOR_SECONDS)
                    self._monitor()
            finally:
                self._stopping = True
                self._listener.close()
                with self._lock:
                    for tenant in self._tenants.values():
                        tenant.close(revoked=False)
                    for tenant in self._tenants.values():
                        tenant.wait(revoked=False)

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True

    def _admit(
        self, connection: ssl.SSLSocket, hello: Hello, client: str
    ) -> Welcome | Refusal | None:
        if not self._ready.wait(_STARTING_SECONDS):
            return Refusal("starting")
        with self._lock:
            if self._stopping:
                raise ConnectionAbortedError
            self._follow_tokens()
            grant = tokens.holder(hello.secret, self._tenants)
            if grant is None:
                return Refusal("token")
            tenant = self._tenants[grant]
        if hello.device not in self._descriptions:
            return Refusal("device")
        if not hello.session:
            log(f"described device {hello.device} to {grant.name}, at {client}")
            return Welcome(0, self._descriptions[hello.device], self.announced)
        return tenant.admit(connection, hello, client)

    def _monitor(self) -> None:
        with self._lock:
            self._follow_tokens()
            tenants = list(self._tenants.values())
        sessions = [status for tenant in tenants for status in tenant.monitor()]
        cache = {tenant.grant.name: tenant.cached for tenant in tenants}
        identity = os.getpid(), str(self.address), self.devices, self._confined, self._started
        self._status_file.post(ServerStatus(*identity, sessions, cache))

    def _follow_tokens(self) -> None:
        try:
            grants = set(tokens.listed())
        except UserError as error:
            if str(error) != self._complaint:
                log(f"{error} Until then, the tokens stay as they were.")
            self._complaint = str(error)
            return
        for grant in self._tenants.keys() - grants:
            log(f"the token of {grant.name} was revoked")
            tenant = self._tenants.pop(grant)
            tenant.close(revoked=True)
            threading.Thread(target=tenant.wait, kwargs={"revoked": True}).start()
        for grant in grants - self._tenants.keys():
            self._tenants[grant] = self._backend.tenant(grant)
            self._tenants[grant].warm()


def check_confinement(address: Address, allowed: bool) -> bool:
    if confine.available():
        return True
    risk = "this kernel has no Landlock, so a client's kernels can read and write this user's files"
    if not allowed and not ipaddress.ip_address(address.host).is_loopback:
        raise UserError(f"{risk}. Enable Landlock, or pass --unconfined if you trust each client.")
    say(f"{risk}.")
    return False
