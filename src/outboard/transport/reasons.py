"""Why a server cannot be used, in one line: the cause and the next step."""

import socket
import ssl

from outboard.config.address import DEFAULT_PORT, Address
from outboard.config.say import printable
from outboard.protocol.greeting import OtherVersion
from outboard.protocol.messages import ProtocolError


def unreachable(address: Address, error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return f"cannot find {address.host} ({error.strerror}). Check the name."
    if isinstance(error, ConnectionRefusedError):
        return (
            f"{address} refused the connection. Run `outboard serve` there, "
            f"with `--listen 0.0.0.0:{address.port}` if it is another machine."
        )
    if isinstance(error, TimeoutError):
        return f"{address} does not answer. Check the address, the network and any firewall."
    if isinstance(error, ssl.SSLError | ConnectionError):
        return f"{address} did not answer as an Outboard server. Check the port, and its log."
    return f"cannot reach {address} ({error.strerror}). Check the network."


def node(address: Address, place: Address) -> str:
    return f"{address} put this session at {place}, which does not answer. Check that node."


def impostor(address: Address) -> str:
    return (
        f"{address} is not the server that made this token, so the token was not sent. "
        f"If it is the right machine: {_pair_again(address)}"
    )


def refused(address: Address, cause: str) -> str:
    return {
        "token": f"{address} refused this token. {_pair_again(address)}",
        "session": f"{address} no longer has this session: it restarted, or ended it.",
        "starting": f"{address} is still starting, and trying its devices. Try again in a moment.",
        "busy": f"{address} is at its limit on sessions for this token. End another program.",
        "device": f"{address} no longer offers one of its devices. The next run will know.",
        "queued": f"{address} has no free device yet, or is starting one. See its `status`.",
        "version": f"{address} runs another version of Outboard. Install the same one on both.",
    }[cause]


def broken(address: Address, error: ProtocolError) -> str:
    if isinstance(error, OtherVersion):
        return refused(address, "version")
    return f"{address} broke the protocol: {printable(str(error))}. Check its version and its log."


def silent(address: Address, seconds: float) -> str:
    return f"{address} has been silent for {seconds:g} s. Check the network, and that it runs."


def slow(address: Address) -> str:
    return f"{address} is reached, but too busy to answer yet. Try again, or see its log."


def stopped(address: Address) -> str:
    return f"{address} has stopped serving. Run `outboard serve` there again."


def _pair_again(address: Address) -> str:
    name = str(address).removesuffix(f":{DEFAULT_PORT}")
    return f"Run `outboard token` there, then `outboard pair {name}`."
