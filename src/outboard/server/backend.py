"""What a server needs of the place where its sessions run: this machine, or a fleet."""

import ssl
from typing import Protocol

from outboard.protocol.messages import Description
from outboard.protocol.records import Hello, Refusal
from outboard.server.status import SessionStatus
from outboard.server.tokens import Grant


class Tenancy(Protocol):
    """One token's sessions. `Tenant` explains each method."""

    grant: Grant

    @property
    def cached(self) -> int: ...
    def admit(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> Refusal | None: ...
    def monitor(self) -> list[SessionStatus]: ...
    def warm(self) -> None: ...
    def close(self, *, revoked: bool) -> None: ...
    def wait(self, *, revoked: bool) -> None: ...


class Backend(Protocol):
    def start(self, grants: list[Grant]) -> dict[int, Description]:
        """The devices that work, by the number that a hello asks for. Raises UserError if none."""

    def tenant(self, grant: Grant) -> Tenancy: ...
    def close(self) -> None: ...
