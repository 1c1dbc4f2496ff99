"""The listening socket, and connections until they have said hello."""

import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Callable

from outboard.config import limits
from outboard.config.address import Address
from outboard.config.say import UserError
from outboard.protocol import greeting
from outboard.protocol.messages import ProtocolError
from outboard.protocol.records import HELLOS, Hello, Refusal, Welcome
from outboard.server import identity
from outboard.transport import tls
from outboard.transport.probe import read_greeting

Admit = Callable[[ssl.SSLSocket, Hello, str], Welcome | Refusal | None]
"""Takes a connection over and returns None, or returns the last word to send on it."""


class Listener:
    def __init__(self, address: Address, context: ssl.SSLContext | None = None) -> None:
        self._context = context or identity.context()
        try:
            family, *_, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
            self.socket = socket.create_server(
                place, family=family, backlog=limits.STRANGERS, dualstack_ipv6=address.host == "::"
            )
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (")[0]
            raise UserError(
                f"cannot listen on {address}: {cause}. Choose another with --listen."
            ) from None
        self.socket.setblocking(False)
        self.address = Address(*self.socket.getsockname()[:2])
        self._lock = threading.Lock()
        self._strangers: dict[ssl.SSLSocket, float] = {}

    def accept(self, admit: Admit) -> None:
        try:
            plain, (client, *_) = self.socket.accept()
            with plain:
                tls.tune(plain)
                connection = self._context.wrap_socket(
                    plain, server_side=True, do_handshake_on_connect=False
                )
        except OSError:
            time.sleep(0.01)  # Out of files, perhaps; the caller would spin.
            return
        with self._lock:
            self._strangers[connection] = time.monotonic()
        self.evict()
        threading.Thread(target=self._greet, args=(connection, client, admit), daemon=True).start()

    def evict(self) -> None:
        """The oldest go first, so that idle connections cannot keep a real client out."""
        overdue = time.monotonic() - limits.STRANGER_SECONDS
        with self._lock:
            for connection, since in list(self._strangers.items()):
                if since > overdue and len(self._strangers) <= limits.STRANGERS:
                    break
                del self._strangers[connection]
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _greet(self, connection: ssl.SSLSocket, client: str, admit: Admit) -> None:
        answer: Welcome | Refusal | None = Refusal("version")
        try:
            connection.do_handshake()
            with contextlib.suppress(greeting.OtherVersion):
                hello = read_greeting(connection, greeting.Reader(HELLOS, limits.HELLO_BYTES))
                answer = admit(connection, hello, client)
            if answer:
                connection.sendall(greeting.pack(answer))
                # Closing with frames unread would reset the connection, and lose the answer.
                while socket.socket.recv(connection, 65536):
                    pass
        except (OSError, ProtocolError):
            pass
        finally:
            with self._lock:
                self._strangers.pop(connection, None)
            if answer:
                connection.close()
