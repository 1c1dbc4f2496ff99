"""Servers that announce themselves by multicast DNS. Anyone can announce: it proves nothing."""

import ipaddress
import socket
import threading
import time
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import NamedTuple, Self

import ifaddr
from zeroconf import (
    BadTypeInNameException,
    ServiceBrowser,
    ServiceInfo,
    ServiceStateChange,
    Zeroconf,
)

from outboard.config.address import Address
from outboard.config.say import printable, say

_SERVICE = "_outboard._tcp.local."
_REVIEW_SECONDS = 1.0
_RESOLVE_MILLISECONDS = 500
_ADDRESSES = 8


class Found(NamedTuple):
    name: str
    addresses: list[Address]
    device: str
    fingerprint: str


class Announcement:
    """While entered, announces a server at whatever addresses its machine has at the time."""

    def __init__(self, listen: Address, fingerprint: bytes, device: str) -> None:
        self._listen = listen
        self._name = f"{socket.gethostname().partition('.')[0][:40]}-{fingerprint[:3].hex()}"
        self._properties = {"version": "1", "id": fingerprint.hex(), "device": device[:60]}
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._announce, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def _announce(self) -> None:
        while not self._over.is_set():
            hosts = self._hosts()
            service = ServiceInfo(
                _SERVICE,
                f"{self._name}-{self._listen.port}.{_SERVICE}",
                port=self._listen.port,
                properties=self._properties,
                server=f"outboard-{self._name}.local.",
                parsed_addresses=hosts,
            )
            try:
                # Its sockets belong to addresses, so new addresses need a new responder.
                with Zeroconf() as zeroconf:
                    if hosts:
                        zeroconf.register_service(service, cooperating_responders=True)
                    self._await_change(hosts)
            except (OSError, RuntimeError) as error:
                say(f"cannot announce this server: {error}. Clients can still name its address.")
                self._await_change(hosts)

    def _await_change(self, hosts: list[str]) -> None:
        while not self._over.wait(_REVIEW_SECONDS) and self._hosts() == hosts:
            pass

    def _hosts(self) -> list[str]:
        listening = ipaddress.ip_address(self._listen.host)
        if not listening.is_unspecified:
            return [str(listening)]
        own = [
            ipaddress.ip_address(each.ip if isinstance(each.ip, str) else each.ip[0])
            for adapter in ifaddr.get_adapters()
            for each in adapter.ips
        ]
        return [
            str(host)
            for host in own
            if not host.is_loopback
            and (host.version == 4 or (listening.version == 6 and not host.is_link_local))
        ]


def browse(seconds: float) -> Iterator[Found]:
    """Each server that answers within this time, as it answers."""
    until = time.monotonic() + seconds
    names: SimpleQueue[str] = SimpleQueue()

    def notice(name: str, state_change: ServiceStateChange, **_: object) -> None:
        if state_change is ServiceStateChange.Added:
            names.put(name)

    with Zeroconf() as zeroconf:
        ServiceBrowser(zeroconf, _SERVICE, [notice])
        while (left := until - time.monotonic()) > 0:
            try:
                name = names.get(timeout=left)
            except Empty:
                return
            try:
                service = zeroconf.get_service_info(_SERVICE, name, _RESOLVE_MILLISECONDS)
            except BadTypeInNameException:
                continue  # No Outboard server has such a name.
            if service and service.port and (hosts := service.parsed_addresses()[:_ADDRESSES]):
                text = service.decoded_properties
                yield Found(
                    printable(name.removesuffix(f"-{service.port}.{_SERVICE}")),
                    [Address(host, service.port) for host in hosts],
                    printable(text.get("device") or ""),
                    text.get("id") or "",
                )
