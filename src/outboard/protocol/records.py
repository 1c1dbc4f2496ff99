"""What crosses the network between a courier and a server. docs/protocol.md tells the story.

Decoding a record checks the range of each number in it.
"""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from outboard.config.limits import COPIES_BYTES, MESSAGE_BYTES
from outboard.protocol.frames import TAKE_OVER
from outboard.protocol.messages import Description, ProtocolError, Value

Size = Annotated[int, Meta(ge=0, le=MESSAGE_BYTES)]
Count = Annotated[int, Meta(ge=0, lt=1 << 32)]
Natural = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=-1e12, le=1e12)]
Rate = Annotated[float, Meta(ge=0, le=1e15)]

# The greeting that opens each connection


class Hello(Value, frozen=True):
    secret: bytes
    session: Annotated[bytes, Meta(max_length=16)]
    """Chosen by the client. Empty asks only for the device's description."""
    attempt: Natural = 0
    """Rises with each connection, so that a delayed hello cannot displace a later one."""
    known: bool = False
    """Whether the server has welcomed this session before, and so must not start it afresh."""
    received: Natural = 0
    copies: Annotated[int, Meta(ge=0, le=COPIES_BYTES)] = 0
    """Bytes of earlier payloads that both ends keep, for each direction."""
    round_trip: Seconds = 0.0
    device: Count = 0
    """0 for the best; its description names the others."""


class Welcome(Value, tag=0, frozen=True):
    received: Natural = 0
    description: Description | None = None
    announced: bool = False
    """Whether the server can be found by multicast DNS."""


class Referral(Value, frozen=True):
    """Where a fleet has put a session, and the token that stands for the client's own there."""

    host: Annotated[str, Meta(pattern=r"^[0-9a-fA-F:.]+$")]
    port: Annotated[int, Meta(gt=0, lt=65536)]
    fingerprint: bytes
    secret: Annotated[bytes, Meta(max_length=64)]


class Refusal(Value, tag=1, frozen=True):
    cause: Literal["token", "session", "busy", "version", "device", "queued", "starting"]
    referral: Referral | None = None


# Payloads


class Filter(Value, omit_defaults=True, frozen=True):
    """A reversible rearrangement of a payload into planes that compress well."""

    width: Literal[1, 2, 4, 8] = 1
    """Bytes in a word."""
    lanes: Literal[1, 2, 3, 4] = 1
    """Words in a pixel."""
    row: Size = 0
    """Pixels in a row, or 0 if the data has no rows."""
    across: Literal[0, 1, 2] = 0
    down: Literal[0, 1, 2] = 0
    """How many times differences are taken along rows, and along columns."""
    colour: bool = False
    """Whether each lane's error is predicted from that of the second lane."""
    temporal: bool = False
    """Whether the base is subtracted first."""


class Payload(Value, omit_defaults=True, frozen=True):
    """With neither `digest` nor `planes`, the bytes follow the record as they are."""

    size: Annotated[int, Meta(gt=0, le=MESSAGE_BYTES)]
    keep: Natural = 0
    """The name under which both ends keep a copy, or 0."""
    cache: bool = False
    """Whether the server should add it to the content cache."""
    planes: Annotated[tuple[bytes, ...], Meta(max_length=33)] | None = None
    """Each is zstd, unless it has its full size."""
    filter: Filter | None = None
    base: Natural = 0
    """The name of a kept copy that `changed` and `Filter.temporal` refer to."""
    changed: bytes | None = None
    """A plane with a byte for each block of the base. `planes` hold only the marked blocks."""
    palette: Annotated[bytes, Meta(max_length=1024)] | None = None
    """Four-byte values. `planes` hold one byte for each word: the index of its value."""
    digest: Annotated[bytes, Meta(min_length=32, max_length=32)] | None = None
    """Stands for bytes that the client believes are in the content cache."""
    floats: Literal[0, 4, 8] = 0
    """If not 0, the one plane is pcodec's code for floats of this width."""


# The stream


class Record(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    acknowledged: Natural
    """Bytes of the opposite stream that the sender has received."""
    stamp: Seconds
    """The sender's clock as this record left."""


class DataRecord(Record, tag=0):
    """One frame."""

    body: bytes
    count: Count
    deflated: bool = False
    payload: Payload | None = None
    room: Size = 0
    key: Natural = 0
    element: Annotated[int, Meta(ge=0, le=255)] = 0
    standby: Annotated[int, Meta(ge=0, le=TAKE_OVER)] = 0


class Report(Record, tag=1):
    """What the sender has measured of the opposite stream. It is also the heartbeat."""

    rate: Rate
    lag: Seconds | None
    """The least time from stamp to arrival, which includes the difference between the clocks."""
    padding: bytes = b""
    filters_loaded: bool = True
    """Whether the sender can undo a filter without first waiting for an import."""
    has_pcodec: bool = False


class Miss(Record, tag=2):
    """The content cache lacks this. Later frames wait behind it."""

    digest: bytes


class Resend(Record, tag=3):
    """The answer to the oldest `Miss`."""

    payload: Payload


class CloseRecord(Record, tag=4):
    """The session is over."""

    reason: str = ""
    cause: Literal["link", "crash", "refused"] = "link"


AnyRecord = DataRecord | Report | Miss | Resend | CloseRecord

HELLOS = msgspec.msgpack.Decoder(Hello)
ANSWERS: msgspec.msgpack.Decoder[Welcome | Refusal] = msgspec.msgpack.Decoder(Welcome | Refusal)
RECORDS: msgspec.msgpack.Decoder[AnyRecord] = msgspec.msgpack.Decoder(AnyRecord)

T = TypeVar("T")


def decode(decoder: msgspec.msgpack.Decoder[T], data: bytes | bytearray | memoryview) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ProtocolError(
            f"a record is malformed or past the limit on message size ({error})"
        ) from None
