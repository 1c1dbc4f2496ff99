"""Finding a paired server again, by its certificate, after its address has changed.

Only a server that announced itself at pairing is ever looked for. It keeps its paired name.
"""

import contextlib
import os
import threading
from pathlib import Path

from outboard.config import paths
from outboard.config.address import Address
from outboard.transport import tls

_VERSION = 1
_NEARBY_SECONDS = 0.5
"""A server that can be heard announcing is on this network, and answers within this time."""

_BROWSE_SECONDS = 1.5

_looking = threading.Lock()


def remember(paired: Address, fingerprint: bytes, place: Address) -> None:
    from outboard.config import store

    store.write(_path(paired), (fingerprint, str(place)), _VERSION)


def forget(paired: Address) -> None:
    _path(paired).unlink(missing_ok=True)


def dial(paired: Address, patience: float) -> tls.Dialled:
    """As `tls.dial`, wherever the server now is."""
    if "OUTBOARD_TOKEN" not in os.environ and _path(paired).exists():
        from outboard.config import store  # Most couriers dial before they import msgspec.

        if known := store.read(_path(paired), tuple[bytes, str], _VERSION):
            fingerprint, last = known
            dialled = _try(Address.parse(last), fingerprint) or _look_for(paired, fingerprint)
            if dialled:
                dialled.connection.settimeout(patience)
                return dialled
    return tls.dial(paired, patience)


def _look_for(paired: Address, fingerprint: bytes) -> tls.Dialled | None:
    from outboard.transport import discovery

    if not _looking.acquire(blocking=False):
        raise TimeoutError  # A courier dials again while an earlier attempt is still looking.
    try:
        with contextlib.suppress(OSError, RuntimeError):  # There may be no network at all.
            for found in discovery.browse(_BROWSE_SECONDS):
                for place in found.addresses if found.fingerprint == fingerprint.hex() else ():
                    if dialled := _try(place, fingerprint):
                        with contextlib.suppress(OSError):
                            remember(paired, fingerprint, place)
                        return dialled
        return None
    finally:
        _looking.release()


def _try(place: Address, fingerprint: bytes) -> tls.Dialled | None:
    try:
        dialled = tls.dial(place, _NEARBY_SECONDS)
    except OSError:
        return None
    if dialled.fingerprint != fingerprint:
        dialled.connection.close()
        return None
    return dialled


def _path(paired: Address) -> Path:
    return paths.home() / "announced" / f"{paired}.json"
