"""Running an application natively and through Outboard, and comparing its results."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Rig, Run
from conformance.applications import Application, Arrays, Site
from conformance.handicap import handicap
from conformance.launches import Launches, launches
from conformance.results import WAYS

_ONE_MEMBER = "one member only"
_ASK = "import pyopencl; print(pyopencl.get_platforms()[0].get_devices()[0].name)"


class Trial(NamedTuple):
    way: str
    run: Run
    launches: Launches
    error: float
    fault: str
    """Empty if it passed."""


class Comparison(NamedTuple):
    rig: Rig
    limit: float
    at: Path | None
    local: str | None
    server: str | None
    """Each member's device, if it is not the one that the native run takes."""

    def trials(self, application: Application, ways: Sequence[str]) -> Iterator[Trial]:
        """The native run comes first. If it fails, there is nothing to compare with."""
        run, expected, _ = self._run(application, "native")
        fault = _failure(run, expected)
        yield Trial("native", run, Launches(), 0, fault)
        for way in [] if fault else ways:
            trial = self._trial(application, way, expected, server_leads=True)
            if trial.fault == _ONE_MEMBER:  # The planner may have had good reason to stay.
                trial = self._trial(application, way, expected, server_leads=False)
            yield trial

    def _trial(
        self, application: Application, way: str, expected: Arrays, *, server_leads: bool
    ) -> Trial:
        run, found, ran = self._run(application, way, server_leads=server_leads)
        error, worst = difference(expected, found)
        wrong = error > self._tolerance(application, way)
        fault = _failure(run, found) or (f"{worst} differs" if wrong else _idle(way, ran))
        return Trial(way, run, ran, error, fault)

    def _tolerance(self, application: Application, way: str) -> float:
        """On the native run's own driver, most applications must give equal bytes."""
        policy, _ = WAYS[way]
        foreign = (self.local and policy != "remote") or (self.server and policy != "local")
        return application.tolerance if foreign or not application.exact else 0

    def _run(
        self, application: Application, way: str, *, server_leads: bool = True
    ) -> tuple[Run, Arrays, Launches]:
        rig, (policy, link) = self.rig, WAYS[way]
        env = homes(rig) | application.env
        env |= {"OUTBOARD_PATIENCE": str(self.limit)} if policy else application.native
        flags = ["--device", self.local] if self.local else []
        if link:  # The client comes to know the server at this address, as it would by pairing.
            device_name(rig, "remote", link)
        device = device_name(rig, policy, link, flags=flags, env=env)
        command = application.prepare(Site(rig.folder, device, self.at))
        application.take(rig.folder)
        rig.forget()
        with contextlib.ExitStack() as stack:
            journals = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            if policy == "auto":
                stack.enter_context(handicap(rig, journals, server_leads=server_leads))
            env["OUTBOARD_JOURNAL"] = str(journals)
            run = rig.run(command, policy, link, flags=flags, env=env, limit=self.limit)
            return run, application.take(rig.folder), launches(journals)


def device_name(rig: Rig, policy: str | None, link: str | None, **options: object) -> str:
    return rig.measure([sys.executable, "-c", _ASK], policy, link, **options).output.strip()


def homes(rig: Rig) -> dict[str, str]:
    """Keep the applications' caches in the rig. Builds are dear, so there is one PoCL cache."""
    rig.settle()
    (worker,) = rig.folder.glob("server/cache/tokens/*/worker")
    return {
        "POCL_CACHE_DIR": str(worker / "cache/pocl"),
        "XDG_CACHE_HOME": str(rig.folder / "applications"),
        "XDG_DATA_HOME": str(rig.folder / "applications"),
    }


def difference(expected: Arrays, found: Arrays) -> tuple[float, str]:
    """The largest error, as a share of its array's largest value, and that array's name."""
    return max((_error(array, found.get(name)), name) for name, array in expected.items())


def _error(expected: np.ndarray, found: np.ndarray | None) -> float:
    if found is None or found.shape != expected.shape:
        return np.inf
    if found.tobytes() == expected.tobytes():
        return 0.0
    if not np.issubdtype(expected.dtype, np.inexact):
        return np.inf
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], found[~finite], equal_nan=True):
        return np.inf
    with np.errstate(all="ignore"):
        error = np.abs(found - expected)[finite].max() / np.abs(expected[finite]).max()
    return np.inf if np.isnan(error) else float(error)


def _failure(run: Run, results: Arrays) -> str:
    if run.status != 0:
        return "timeout" if run.status is None else f"exit status {run.status}"
    if "Traceback (most recent call last)" in run.errors:
        return "a traceback"
    return "" if results else "no results"


def _idle(way: str, ran: Launches) -> str:
    """Applications fall back on their own CPU code without a word, and so may a planner."""
    if not ran.local + ran.remote:
        return "no launches"
    return _ONE_MEMBER if way == "auto" and not (ran.local and ran.remote) else ""
