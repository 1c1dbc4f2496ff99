"""Packets on a serial line: SLIP, with a CRC-32 at the end of each. Damaged ones are dropped."""

import errno
import os
import zlib
from typing import Any

import serial  # type: ignore[import-untyped, unused-ignore]

from outboard.protocol.nano import PACKET_BYTES

END, ESCAPE = b"\xc0", b"\xdb"
ESCAPED_END, ESCAPED_ESCAPE = ESCAPE + b"\xdc", ESCAPE + b"\xdd"

_CHECKSUM_BYTES = 4
_LONGEST_FRAME = 2 * (PACKET_BYTES + _CHECKSUM_BYTES)


class SerialFraming:
    def __init__(self) -> None:
        self._pending = b""

    def restart(self) -> None:
        self._pending = b""

    def pack(self, packet: bytes) -> bytes:
        frame = packet + _checksum(packet)
        return END + frame.replace(ESCAPE, ESCAPED_ESCAPE).replace(END, ESCAPED_END) + END

    def feed(self, data: bytes) -> list[bytes]:
        *escaped, rest = (self._pending + data).split(END)
        self._pending = rest[-_LONGEST_FRAME:]
        frames = (
            each.replace(ESCAPED_END, END).replace(ESCAPED_ESCAPE, ESCAPE) for each in escaped
        )
        split = ((frame[:-_CHECKSUM_BYTES], frame[-_CHECKSUM_BYTES:]) for frame in frames)
        return [packet for packet, checksum in split if checksum == _checksum(packet)]


def dial(device: str, baud: int) -> Any:
    """`device` is a path, or pyserial's `socket://HOST:PORT`."""
    try:
        return serial.serial_for_url(device, baudrate=baud, exclusive=True)
    except (ValueError, OverflowError) as error:
        raise OSError(errno.EINVAL, str(error)) from None


def write(port: Any, frame: bytes) -> int:
    return os.write(port.fileno(), frame)


def _checksum(packet: bytes) -> bytes:
    return zlib.crc32(packet).to_bytes(_CHECKSUM_BYTES, "little")
