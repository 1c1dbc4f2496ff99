"""What the planner has learned, kept between runs."""

import contextlib
from pathlib import Path

from outboard.config import paths, store
from outboard.config.settings import Settings
from outboard.engine.auto.policy import Auto
from outboard.planner.energy import RADIOS, Power
from outboard.planner.learned import VERSION, Learned


def recall(auto: Auto, settings: Settings) -> None:
    auto.recall(_read())
    if auto.power:
        auto.power = Power(settings.watts, RADIOS[settings.radio])


def keep(auto: Auto) -> None:
    """Add to what is stored by now, since other programs may have run meanwhile."""
    new = auto.conclude()
    if new.kernels:
        with contextlib.suppress(OSError), store.changing(_path()):
            learned = _read()
            learned.update(new)
            store.write(_path(), learned, VERSION)


def _read() -> Learned:
    """A file that is damaged, or of another version, is set aside."""
    path = _path()
    if (learned := store.read(path, Learned, VERSION)) is None:
        with contextlib.suppress(OSError):
            path.replace(path.with_suffix(".unreadable"))
    return learned or Learned()


def _path() -> Path:
    return paths.cache() / "costs.msgpack"
