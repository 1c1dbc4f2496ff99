"""The listening socket, and connections until they have said hello."""

import contextlib
import select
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
from outboard.server.log import RefusalLog
from outboard.transport import tls
from outboard.transport.probe import read_greeting

Admit = Callable[[ssl.SSLSocket, Hello, str], Welcome | Refusal | None]
"""Takes a connection over and returns None, or returns the last word to send on it."""

_TICK_MILLISECONDS = 250
_WHY = {
    "token": "its token is not one of this server's",
    "session": "its session is no longer here",
    "busy": "its token is at the limit on sessions",
    "version": "it speaks another version of the protocol",
    "device": "it asked for a device that is not offered",
    "queued": "no device is ready for it yet",
    "starting": "the server is still starting",
}


class Listener:
    def __init__(self, address: Address, context: ssl.SSLContext | None = None) -> None:
        self._context = context or identity.context()
        try:
            family, *_, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
            both = address.host == "::"
            self._socket = socket.create_server(
                place, family=family, backlog=limits.PENDING_CONNECTIONS, dualstack_ipv6=both
            )
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (")[0]
            raise UserError(
                f"cannot listen on {address}: {cause}. Choose another with --listen."
            ) from None
        self._socket.setblocking(False)
        self.address = Address(*self._socket.getsockname()[:2])
        self._lock = threading.Lock()
        self._pending: dict[ssl.SSLSocket, float] = {}
        self._refusals = RefusalLog()
        self._thread: threading.Thread | None = None

    def start(self, admit: Admit) -> None:
        """Accept connections, on a thread, until closed."""
        self._thread = threading.Thread(target=self._listen, args=(admit,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._thread:
            self._thread.join()
        self._socket.close()

    def _listen(self, admit: Admit) -> None:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        while True:
            for _, events in poll.poll(_TICK_MILLISECONDS):
                if events & select.POLLHUP:
                    return
                self._accept(admit)
            self._evict()
            self._refusals.tick()

    def _accept(self, admit: Admit) -> None:
        try:
            plain, (client, *_) = self._socket.accept()
            with plain:
                tls.tune(plain)
                connection = self._context.wrap_socket(
                    plain, server_side=True, do_handshake_on_connect=False
                )
        except OSError:
            time.sleep(0.01)  # Out of files, perhaps; the caller would spin.
            return
        with self._lock:
            self._pending[connection] = time.monotonic()
        threading.Thread(target=self._greet, args=(connection, client, admit), daemon=True).start()

    def _evict(self) -> None:
        """The oldest go first, so that idle connections cannot keep a real client out."""
        overdue = time.monotonic() - limits.HELLO_SECONDS
        with self._lock:
            for connection, since in list(self._pending.items()):
                if since > overdue and len(self._pending) <= limits.PENDING_CONNECTIONS:
                    break
                del self._pending[connection]
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _greet(self, connection: ssl.SSLSocket, client: str, admit: Admit) -> None:
        kept = False
        try:
            if answer := self._answer(connection, client, admit):
                connection.sendall(greeting.pack(answer))
                # Closing with frames unread would reset the connection, and lose the answer.
                while socket.socket.recv(connection, 65536):
                    pass
            kept = not answer
        except (OSError, ProtocolError):
            pass
        finally:
            with self._lock:
                self._pending.pop(connection, None)
            if not kept:
                connection.close()

    def _answer(
        self, connection: ssl.SSLSocket, client: str, admit: Admit
    ) -> Welcome | Refusal | None:
        answer: Welcome | Refusal | None
        try:
            connection.do_handshake()
            hello = read_greeting(connection, greeting.Reader(HELLOS, limits.HELLO_BYTES))
        except greeting.OtherVersion:
            answer = Refusal("version")
        except (OSError, ProtocolError):
            # The error's own text could quote what was sent, and so a secret.
            self._refusals.refused(client, "it sent no valid hello")
            raise
        else:
            answer = admit(connection, hello, client)
        if isinstance(answer, Refusal) and not answer.referral:
            self._refusals.refused(client, _WHY[answer.cause])
        return answer
