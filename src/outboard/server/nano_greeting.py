"""What comes before a nano session: the firmware's hello, a challenge, and the proof of a token."""

import hmac
import secrets
from collections.abc import Iterable

from outboard.protocol import nano
from outboard.server.tokens import Grant


class Greeting:
    """A hello that has been answered with a challenge, which is good for one session."""

    def __init__(self, number: int, hello: bytes) -> None:
        self.number, self.hello = number, hello
        _, self.size_t, self.packet_bytes = nano.HELLO.unpack(hello)
        self.challenge = bytes([nano.VERSION]) + secrets.token_bytes(nano.CHALLENGE_BYTES - 1)

    def holder(self, proof: bytes, grants: Iterable[Grant]) -> Grant | None:
        for grant in grants:
            if hmac.compare_digest(proof, nano.proof(grant.token().reveal(), self.challenge)):
                return grant
        return None

    def lacks_token(self, proof: bytes) -> bool:
        return proof == nano.proof("", self.challenge)


def is_sound(hello: bytes) -> bool:
    if len(hello) != nano.HELLO.size:
        return False
    _, size_t, packet_bytes = nano.HELLO.unpack(hello)
    return size_t in (4, 8) and nano.SMALLEST_PACKET <= packet_bytes <= nano.PACKET_BYTES
