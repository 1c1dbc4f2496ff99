"""What the planner has learned, kept between runs."""

import contextlib
from pathlib import Path

from outboard.config import paths, store
from outboard.config.settings import Settings
from outboard.planner.auto import Auto
from outboard.planner.interface import Planner
from outboard.planner.learned import VERSION, Learned
from outboard.planner.objectives import RADIOS, TIME, energy


def recall(auto: Planner, settings: Settings) -> None:
    assert isinstance(auto, Auto)
    saving = settings.policy == "energy"
    auto.begin(energy(settings.watts, RADIOS[settings.radio]) if saving else TIME, _read())


def keep(auto: Planner) -> None:
    """Add to what is stored by now, since other programs may have run meanwhile."""
    assert isinstance(auto, Auto)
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
