"""`outboard bench`: measure each member, and say what size of job is worth offloading."""

import argparse
from collections.abc import Iterator

from outboard.cli.status import table
from outboard.config import pairings, settings, words
from outboard.config.address import Address
from outboard.config.say import UserError, say
from outboard.transport import descriptions
from outboard.transport.probe import probe
from outboard.transport.timing import Figures, measure
from outboard.worker import icd_scan

_LOCAL = "the local device"
_JOB_BYTES = (10**3, 10**5, 10**6, 10**7, 10**8)
_FASTER = 1.2
"""A smaller ratio than this is within the noise of so short a measurement."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--server", action="append", metavar="HOST:PORT", help="repeatable (default: all paired)")
    add("--device", metavar="NAME", help="the local device to compare with")


def run(arguments: argparse.Namespace) -> int:
    chosen = settings.load(servers=arguments.server, device=arguments.device)
    addresses = chosen.servers or pairings.paired()
    if not addresses:
        raise UserError("there is no server to measure. Run `outboard pair HOST`.")
    servers: dict[str, Figures] = {}
    status = 0
    for address in addresses:
        try:
            servers.update(_measure(address, chosen.patience))
        except UserError as error:
            say(str(error) if str(address) in str(error) else f"{address}: {error}")
            status = 1
    if servers:
        local = _measure_local(chosen.device)
        print(*_figures(local, servers), sep="\n")
        for name, figures in servers.items():
            print("", *verdict(name, figures, local), sep="\n")
    return status


def _measure(address: Address, patience: float) -> Iterator[tuple[str, Figures]]:
    descriptions.remember(str(address), probe(address, patience=patience).description)
    for device in descriptions.offered(address):
        figures = measure("outboard.transport.courier", str(address), str(patience), str(device))
        yield descriptions.member_name(address, device), figures


def _measure_local(device: str) -> Figures | None:
    try:
        if icd_scan.fingerprint(device):
            return measure("outboard.worker.main", *(["--device", device] * bool(device)))
    except UserError as error:
        say(f"{_LOCAL}: {error}")
    return None


def _figures(local: Figures | None, servers: dict[str, Figures]) -> list[str]:
    rows: list[tuple[str, ...]] = [("member", "device", "GFLOP/s", "small step", "up", "down")]
    for name, each in (({_LOCAL: local} if local else {}) | servers).items():
        link = (words.rate(each.up), words.rate(each.down)) if name in servers else ("", "")
        rows.append(
            (name, each.device, f"{each.flops / 1e9:,.1f}", words.duration(each.step), *link)
        )
    return table(rows)


def verdict(name: str, server: Figures, local: Figures | None) -> list[str]:
    """A job gains once the compute that it saves outweighs its transfers and one small step."""
    costs = [server.step + size / server.up + size / server.down for size in _JOB_BYTES]
    if local is None:
        heading = f"With no local device, every job goes to a server. On {name}, it costs:"
        label = "besides compute"
    elif (ratio := server.flops / local.flops) < _FASTER:
        return [
            f"{name} computes {ratio:.2g} times as fast as {_LOCAL}, so moving a whole job gains "
            "nothing.",
            f"Splitting one that takes well over {words.duration(server.step)} can make it up to "
            f"{1 + ratio:.2g} times as fast.",
        ]
    else:
        heading = f"{name} computes {ratio:,.1f} times as fast. A job is worth offloading if:"
        label = "it takes longer here than"
        costs = [cost / (1 - 1 / ratio) for cost in costs]
    sizes = ("  with data each way of", *map(words.size, _JOB_BYTES))
    return [heading, *table([sizes, (f"  {label}", *map(words.duration, costs))])]
