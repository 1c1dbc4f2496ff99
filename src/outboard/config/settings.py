"""What the user chose: flags over OUTBOARD_* variables over the settings file."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from outboard.config import paths, quotas, values
from outboard.config.address import Address
from outboard.config.limits import MIB, SETTINGS_BYTES
from outboard.config.say import UserError


class Settings(NamedTuple):
    """docs/settings.md describes each. A new one also needs a row in `_READERS`."""

    policy: str = "auto"
    servers: tuple[Address, ...] = ()
    """Empty means all that are paired."""
    memory: int = 256 * MIB
    """Three quarters for lineage, one for the copies that the courier compares with."""
    patience: float = 10.0
    run_ahead: bool = True
    warm: float = 180.0
    """How long a host waits for another program."""
    device: str = ""
    type: str = "auto"
    watts: float = 5.0
    radio: str = "wifi"
    report: str = ""
    trace: str = ""
    listen: Address = Address("127.0.0.1")
    unconfined: bool = False
    announce: bool = False
    ray: str = ""

    def environment(self) -> dict[str, str]:
        """Variables that give these settings, and these folders, to another process."""
        exported = self._asdict() | {
            "servers": ",".join(map(str, self.servers)),
            "memory": f"{self.memory} B",
            "home": paths.home(),
            "cache": paths.cache(),
        }
        return {_variable(name): str(value) for name, value in exported.items()}


_READERS: dict[str, Callable[[object], object]] = {
    "policy": values.policy,
    "servers": values.addresses,
    "memory": values.size,
    "patience": values.seconds,
    "run_ahead": values.switch,
    "warm": values.seconds_or_none,
    "device": values.text,
    "type": values.device_type,
    "watts": values.watts,
    "radio": values.radio,
    "report": values.text,
    "trace": values.text,
    "listen": values.address,
    "unconfined": values.switch,
    "announce": values.switch,
    "ray": values.text,
}
_KNOWN = _READERS | quotas.READERS


def load(**flags: object) -> Settings:
    """A flag that is None or an empty list, like an empty variable, was not given."""
    return Settings(**_chosen(_READERS, flags))


def load_quotas(**flags: object) -> quotas.Quotas:
    return quotas.Quotas(**_chosen(quotas.READERS, flags))


def _chosen(names: Collection[str], flags: dict[str, object]) -> dict[str, Any]:
    chosen = {name: value for name, value in _from_file(path()).items() if name in names}
    for name in names:
        if typed := os.environ.get(_variable(name)):
            chosen[name] = _read(name, typed, _variable(name))
    for name, value in flags.items():
        if value not in (None, [], ()):
            flag = "--server" if name == "servers" else f"--{name.replace('_', '-')}"
            chosen[name] = _read(name, value, flag)
    return chosen


def path() -> Path:
    return paths.home() / "settings.toml"


def _variable(name: str) -> str:
    return f"OUTBOARD_{name.upper()}"


def _read(name: str, value: object, origin: str) -> object:
    try:
        return _KNOWN[name](value)
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None


def _from_file(file: Path) -> dict[str, Any]:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            source = opened.read(SETTINGS_BYTES + 1)
    except FileNotFoundError:
        return {}
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}.") from None
    if len(source) > SETTINGS_BYTES:
        raise UserError(f"{file} is past the limit of {SETTINGS_BYTES} bytes on a settings file.")
    import tomllib  # Most programs start with no file to parse.

    try:
        table = tomllib.loads(source)
    except (ValueError, RecursionError) as error:
        raise UserError(f'{file}: {error}. Write each setting as name = "value".') from None
    chosen = {}
    for name, value in table.items():
        origin = f"{file}, line {_line_of(name, source)}"
        if isinstance(value, dict):
            raise UserError(f"{origin}: settings have no sections. Remove [{name}].")
        if name not in _KNOWN:
            guess = values.nearest(name, _KNOWN)
            raise UserError(f"{origin}: there is no setting {name!r}. Did you mean {guess!r}?")
        chosen[name] = _read(name, value, origin)
    return chosen


def _line_of(name: str, source: str) -> int:
    match = re.search(rf"""^[ \t\["']*{re.escape(name)}[ \t"']*[=.\]]""", source, re.MULTILINE)
    return source.count("\n", 0, match.start() if match else 0) + 1
