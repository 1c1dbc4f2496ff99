"""What the shim and a host say to each other. The shim's header is generated from this.

The shim sends frames that begin with 64 bits. If those are positive they give the size of a
MessagePack list of calls. Otherwise they are the complement of the size of an order's answer.

The host sends orders. Each is a `HEAD` and then as many bytes as its last field says.
"""

import zlib
from enum import IntEnum, auto
from struct import Struct

from outboard import VERSION
from outboard.cl import signatures

_REVISION = 1
PROTOCOL = zlib.crc32(f"{VERSION} {_REVISION} {signatures.TABLE}".encode())
"""A host serves only a shim that agrees with it on this."""

HEAD = Struct("=IIQQQQQ")
"""An order's kind, the tag of the call that it is for, four numbers, and a size."""

TO_HOST = -9000
"""In place of a status, from the embedded driver: it cannot go on, and has no objects to lose."""

STOCK_HANDLES = 256
"""The most handles that the shim holds for the events of calls that do not wait."""

CARRIED_BYTES = 256 * 1024
"""The most of the program's memory that a call takes along. The host asks for the rest."""

SECRET_BYTES = 16
"""Of a token's key, and of each nonce and proof made with it."""


class Order(IntEnum):
    """Beside each are its numbers, its bytes, and what the shim answers."""

    REPLY = auto()  # status, handle, Keep; a query's answer
    WRITE = auto()  # address; the bytes to put there
    READ = auto()  # address, size -> those bytes
    READ_STRING = auto()  # address -> the string
    ALLOCATE = auto()  # size -> an address, or 0
    FREE = auto()  # address, size
    RUN = auto()  # function, three arguments. Tag 0 is the thread for callbacks.
    PRINT = auto()  # file; text
    COLUMNS = auto()  # -> the terminal's width, or 0 unless the program is in its foreground
    RESOLVE = auto()  # ; a folder's path -> its real path
    LOAD = auto()  # most; a file's path -> nothing if it cannot be read, or a 1 and its bytes
    KNOW = auto()  # a new handle, the slot that retains it, its family, an event's queue
    STOCK = auto()  # ; handles for events


class Keep(IntEnum):
    """What the shim may do with later calls of the same shape as one that has succeeded."""

    NOTHING = 0
    ANSWER = auto()  # Give this answer again.
    CARRY = auto()  # Take the bytes along, since their address and size are sound.
    DEFER = auto()  # That, and return without waiting.
    DEFER_IF_KNOWN = auto()  # That, if the value was a handle that the shim knows.


class Own(IntEnum):
    """Calls that OpenCL lacks. Their slots follow the table's."""

    HELLO = len(signatures.rows())  # PROTOCOL, the platform, OUTBOARD_TELEMETRY
    LEAVE = auto()  # whether this is the exit's last word
    RETURNED = auto()  # the tag of a RUN
