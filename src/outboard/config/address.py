"""A server's address, as people type it."""

import re
from typing import NamedTuple

from outboard.config.say import UserError

DEFAULT_PORT = 7433


class Address(NamedTuple):
    host: str
    port: int = DEFAULT_PORT

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @staticmethod
    def parse(text: str) -> "Address":
        return parse(text)


def parse(text: str) -> Address:
    """Read `host`, `host:port`, `[IPv6]`, `[IPv6]:port` or a bare IPv6 address."""
    typed = text.strip()
    match = (
        re.fullmatch(r"(\w[\w.-]*)(?:\s*:\s*([0-9]+))?", typed)
        or re.fullmatch(r"\[([0-9a-fA-F.]*:[0-9a-fA-F:.]+(?:%[\w.-]+)?)\](?::([0-9]+))?", typed)
        or re.fullmatch(r"((?:[0-9a-fA-F]*:){2,7}[0-9a-fA-F.]*(?:%[\w.-]+)?)()", typed)
    )
    if not match:
        raise UserError(f"{typed!r} is not an address. Write HOST, HOST:PORT or [IPv6]:PORT.")
    host, port = match.groups()
    if port and (len(port) > 5 or int(port) > 65535):
        raise UserError(f"{typed!r} names port {port}. Ports end at 65535.")
    name, percent, interface = host.partition("%")
    return Address(name.lower() + percent + interface, int(port) if port else DEFAULT_PORT)
