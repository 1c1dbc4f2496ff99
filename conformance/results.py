"""What a suite did in one way of running it, kept on disk so that a run can be resumed."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.harness import Command, Rig, Run
from conformance.suites import Cases, Outcomes, Suite, outcomes
from outboard.config import store

_VERSION = 1
_BATCH = 16

WAYS = {
    "native": (None, None),
    "local": ("local", None),
    "remote": ("remote", None),
    "wifi": ("remote", "wifi"),
    "split": ("split=0.5", None),
    "auto": ("auto", "lan"),
}
"""The policy and the link of each."""


class Result(msgspec.Struct):
    outcomes: Outcomes
    seconds: float
    ending: str
    """The last of its output."""


class Difference(NamedTuple):
    case: str
    test: str
    native: str
    found: str


class Results:
    def __init__(self, folder: Path, name: str, way: str) -> None:
        self.way = way
        self._path = folder / f"{name}.{way}.json"
        self.cases = store.read(self._path, dict[str, Result], _VERSION) or {}

    def run(self, rig: Rig, suite: Suite, cases: Cases, limit: float, warm: bool) -> None:
        env = {} if self.way == "native" else {"OUTBOARD_PATIENCE": str(limit)}

        def attempt(command: Command) -> Run:
            if warm:
                rig.run(command, WAYS[self.way][0], env=env, limit=limit)
                rig.forget()
            return rig.run(command, *WAYS[self.way], env=env, limit=limit)

        names, size = list(cases), _BATCH if suite.together else 1
        for batch in (names[at : at + size] for at in range(0, len(names), size)):
            passed = {}
            if suite.together and len(batch) > 1:
                run = attempt([*cases[batch[0]], *(cases[name][-1] for name in batch[1:])])
                finished = suite.together(run)
                passed = {name: each for name, each in finished.items() if each[""] != "fail"}
                for name, each in passed.items():
                    self.cases[name] = Result(each, run.seconds / len(finished), "")
            for name in batch:
                if name not in passed:  # Alone, so that it cannot be blamed for a neighbour.
                    run = attempt(cases[name])
                    ending = run.output[-2000:] + run.errors[-2000:]
                    self.cases[name] = Result(outcomes(suite, run), run.seconds, ending)
            store.write(self._path, self.cases, _VERSION)

    def settled(self, limit: float) -> set[str]:
        """Cases with a result, except those that ran out of a shorter time than this."""
        return {
            name
            for name, result in self.cases.items()
            if result.outcomes.get("") != "timeout" or result.seconds >= limit
        }

    def passed(self, names: Cases) -> list[tuple[str, str]]:
        """Each case and test."""
        return [
            (name, test)
            for name in names
            for test, outcome in self.cases[name].outcomes.items()
            if outcome.startswith("pass")
        ]

    def differences(self, native: "Results", names: Cases) -> list[Difference]:
        """Tests that pass natively, and here do anything else."""
        return [
            Difference(name, test, expected, found)
            for name, test in native.passed(names)
            if name in self.cases
            and (expected := native.cases[name].outcomes[test])
            != (found := self._outcome(name, test))
        ]

    def _outcome(self, name: str, test: str) -> str:
        found = self.cases[name].outcomes
        return found.get(test) or found.get("", "missing")
