"""`outboard devices`: list the local devices and the paired servers."""

import argparse
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from outboard.cl import constants as c
from outboard.config import pairings, settings
from outboard.config.address import Address
from outboard.config.limits import GIB
from outboard.config.say import UserError, printable
from outboard.protocol.messages import Description
from outboard.transport.probe import Probed, probe
from outboard.worker import loader

_PATIENCE_SECONDS = 5.0


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--server", action="append", metavar="HOST:PORT", help="repeatable (default: all paired)"
    )


def run(arguments: argparse.Namespace) -> int:
    chosen = settings.load(servers=arguments.server)
    print("This machine")
    for line in _local(chosen.device):
        print(f"  {line}")
    print("Servers")
    probes = probe_all(chosen)
    for address, outcome in probes.items():
        print(f"  {describe_probe(address, outcome)}")
    if not probes:
        print("  none. Run `outboard pair HOST` to add one.")
    return 0


def probe_all(chosen: settings.Settings) -> dict[Address, Probed | UserError]:
    def attempt(address: Address) -> Probed | UserError:
        try:
            return probe(address, patience=_PATIENCE_SECONDS)
        except UserError as error:
            return error

    addresses = chosen.servers or pairings.paired()
    with ThreadPoolExecutor(len(addresses) or 1) as threads:
        return dict(zip(addresses, threads.map(attempt, addresses), strict=True))


def describe_probe(address: Address, outcome: Probed | UserError) -> str:
    if isinstance(outcome, UserError):
        return str(outcome)
    others = len(outcome.description.others)
    devices = summary(outcome.description) + f" and {others} more" * bool(others)
    return f"{address}  {devices}, {outcome.round_trip * 1000:.1f} ms away"


def summary(description: Description) -> str:
    info = description.info
    kind, memory = info.get("TYPE"), info.get("GLOBAL_MEM_SIZE")
    facts = [f"{info.get('MAX_COMPUTE_UNITS')} compute units"]
    if isinstance(kind, int) and isinstance(memory, int):
        kinds = (name for name in ("GPU", "CPU") if kind & getattr(c, f"DEVICE_TYPE_{name}"))
        facts = [next(kinds, "accelerator"), *facts, f"{memory / GIB:.1f} GiB"]
    return printable(f"{str(info.get('NAME')).strip()} ({', '.join(facts)})")


def _local(device: str) -> Iterator[str]:
    """Each line starts with the index that `--device` takes."""
    try:
        loader.prepare(device)
        from outboard.worker import drivers
    except (UserError, ImportError) as error:
        yield f"none: {error}"
        return
    found = drivers.devices()
    for index, each in enumerate(found):
        yield f"{index}  {summary(Description(drivers.info(each), []))}, on {each.platform.name}"
    if not found:
        yield "none. Run `outboard doctor`."
