"""Quantities as people read them: three figures and a unit."""


def duration(seconds: float) -> str:
    if seconds >= 120:
        minutes, rest = divmod(round(seconds), 60)
        return (
            f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {rest} s"
        )
    return _scaled(seconds * 1e6, ("µs", "ms", "s")) if seconds else "0 s"


def size(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def rate(bytes_a_second: float) -> str:
    return _scaled(8 * bytes_a_second, ("bit/s", "kbit/s", "Mbit/s", "Gbit/s"))


def energy(joules: float) -> str:
    return _scaled(joules * 1e6, ("µJ", "mJ", "J"))


def share(part: float, whole: float) -> str:
    """Never 0% for something, nor 100% for less than all."""
    percent = 100 * part / whole if whole else 0
    if 0 < percent < 1 or 99 < percent < 99.999:
        return "<1%" if percent < 1 else ">99%"
    return f"{percent:.0f}%"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"


def _scaled(amount: float, units: tuple[str, ...]) -> str:
    while amount >= 999.5 and len(units) > 1:
        amount, units = amount / 1000, units[1:]
    return f"{amount:.3g} {units[0]}" if amount < 999.5 else f"{amount:,.0f} {units[0]}"
