"""Readers for the values of settings. Each takes what a flag, a variable or TOML gives."""

import math
import re
from collections.abc import Iterable

from outboard.config.address import Address
from outboard.config.say import UserError

POLICIES = ("auto", "energy", "local", "remote")
RADIOS = ("wifi", "lte")
DEVICE_TYPES = ("auto", "gpu", "cpu", "accelerator")

_BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_SECONDS = {"": 1, "s": 1, "ms": 0.001, "min": 60, "h": 3600}


def nearest(word: str, valid: Iterable[str]) -> str:
    import difflib  # Only mistakes pay for these.
    import unicodedata

    plain = unicodedata.normalize("NFKC", word).lower()
    return difflib.get_close_matches(plain, list(valid), n=1, cutoff=0)[0]


def text(value: object) -> str:
    if not isinstance(value, str):
        raise UserError(f"{value!r} is not text. Put it in quotes.")
    return value.strip()


def switch(value: object) -> bool:
    word = _choice(str(value), ("true", "false", "yes", "no", "on", "off", "1", "0"))
    return word in ("true", "yes", "on", "1")


def policy(value: object) -> str:
    name, equals, share = text(value).lower().partition("=")
    if name.strip() != "split":
        return _choice(name + equals + share, (*POLICIES, "split=0.5"))
    fraction = _quantity(share, {"": 1, "%": 0.01}, "split=0.5")
    if fraction > 1:
        raise UserError(f"{value!r} names a share above 1. Write, say, split=0.5.")
    return f"split={fraction:g}"


def radio(value: object) -> str:
    return _choice(text(value).replace("-", ""), RADIOS)


def device_type(value: object) -> str:
    return _choice(text(value), DEVICE_TYPES)


def address(value: object) -> Address:
    return value if isinstance(value, Address) else Address.parse(text(value))


def addresses(value: object) -> tuple[Address, ...]:
    if not isinstance(value, list | tuple):
        value = re.sub(r"\s*:\s*", ":", text(value)).replace(",", " ").split()
    return tuple(dict.fromkeys(map(address, value)))


def size(value: object) -> int:
    amount = round(_quantity(value, _BYTES, "512 MiB"))
    if 0 < amount < 65536 and not str(value).strip()[-1].isalpha():
        raise UserError(f"{value!r} would be bytes. If you mean more, write, say, '{value} MiB'.")
    return amount


def seconds(value: object) -> float:
    return _quantity(value, _SECONDS, "10 s")


def seconds_or_none(value: object) -> float:
    return 0.0 if re.fullmatch(r"(?i)0[.0]*\s*s?|off|false", str(value).strip()) else seconds(value)


def watts(value: object) -> float:
    return _quantity(value, {"": 1, "w": 1, "mw": 0.001}, "4.5 W")


def _choice(word: str, valid: tuple[str, ...]) -> str:
    chosen = word.strip().lower()
    if chosen not in valid:
        raise UserError(f"{word!r} is not a choice. Did you mean {nearest(word, valid)!r}?")
    return chosen


def _quantity(value: object, units: dict[str, int] | dict[str, float], example: str) -> float:
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(\S*)\s*", str(value).lower())
    if match and match[2] in units and math.isfinite(amount := float(match[1]) * units[match[2]]):
        return amount
    raise UserError(f"{value!r} is not an amount that fits here. Write, say, {example!r}.")
