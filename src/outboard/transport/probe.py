"""Seeing a device: over one short connection to a server, or in a worker of its own."""

import os
import select
import ssl
import time
from contextlib import closing, suppress
from typing import NamedTuple, TypeVar

from outboard.config import pairings
from outboard.config.address import Address
from outboard.config.limits import MIB
from outboard.config.say import UserError
from outboard.config.token import Token
from outboard.protocol import greeting
from outboard.protocol.messages import Description, ProtocolError, Reply, decode_replies
from outboard.protocol.records import ANSWERS, Hello, Refusal, Welcome
from outboard.transport import reasons, rediscovery, spawn, tls

T = TypeVar("T")


class Probed(NamedTuple):
    description: Description
    round_trip: float
    announced: bool = False


def first_word(device: str, patience: float) -> Reply | None:
    """What a local worker says as it starts. None if its driver crashes or hangs."""
    file, _ = spawn.shared_memory(1)
    channel = spawn.start("outboard.worker.main", *["--device", device] * bool(device), memory=file)
    os.close(file)
    with closing(channel), suppress(EOFError):
        while select.select([channel], [], [], patience)[0]:
            if frames := channel.receive():
                return decode_replies(frames[0].body)[0]
    return None


def probe(
    address: Address, token: Token | None = None, patience: float = 10.0, device: int = 0
) -> Probed:
    """Raises UserError with the reason if the server will not serve."""
    until = time.monotonic() + patience
    try:
        answer, round_trip = _ask(address, token, patience, device)
        while answer == Refusal("starting") and time.monotonic() < until:
            answer, round_trip = _ask(address, token, patience, device)
        if isinstance(answer, Refusal):
            raise UserError(reasons.refused(address, answer.cause))
        if answer.description is None:
            raise ProtocolError("it described no device")
    except OSError as error:
        raise UserError(reasons.unreachable(address, error)) from None
    except ProtocolError as error:
        raise UserError(reasons.broken(address, error)) from None
    return Probed(answer.description, round_trip, answer.announced)


def _ask(
    address: Address, token: Token | None, patience: float, device: int
) -> tuple[Welcome | Refusal, float]:
    """The server's answer to a hello, and the round trip."""
    dial = tls.dial if token else rediscovery.dial
    token = token or pairings.token_for(address)
    connection, fingerprint, handshake = dial(address, patience)
    with connection:
        if fingerprint != token.fingerprint:
            raise UserError(reasons.impostor(address))
        began = time.monotonic()
        connection.sendall(greeting.pack(Hello(token.secret, b"", device=device)))
        try:
            answer = read_greeting(connection, greeting.Reader(ANSWERS, MIB))
        except TimeoutError:
            raise UserError(reasons.slow(address)) from None
        return answer, min(handshake, time.monotonic() - began)


def read_greeting(connection: ssl.SSLSocket, reader: greeting.Reader[T]) -> T:
    while count := connection.recv_into(reader.space()):
        if (whole := reader.received(count)) is not None:
            return whole
    raise ConnectionResetError
