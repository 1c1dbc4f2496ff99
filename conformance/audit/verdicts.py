"""What the audit finds for each kernel of one recorded program.

Run as a script on the program's folder, since a wrong proof may crash its kernel.
"""

import re
import sys
from math import prod
from pathlib import Path

import msgspec
from msgspec.structs import replace

from conformance.audit import recording
from conformance.audit.poison import Trial, mismatch
from outboard.protocol import messages as m
from outboard.protocol.analysis import Proof

NATIVELY = "natively"

_RELAXED = re.compile(r"-cl-(fast-relaxed-math|unsafe-math-optimizations)")
_HALVES = (0.5, 0.5)
_UNEVEN = (0.15, 0.6, 0.25)


class Verdict(msgspec.Struct):
    launches: int = 0
    """Those of more than one work-group."""
    splitting: int = 0
    """How many of those are proven to split into halves."""
    obstacle: str = ""
    samples: int = 0
    """Those that were compared. One whose native result varies from run to run is not."""
    claims: bool = False
    """Whether a sample's proof said more than that every byte may be read and written."""
    split: bool = False
    """Whether a sample ran in parts."""
    differences: list[str] = []


def audit(program: Path) -> dict[str, Verdict]:
    trial, verdicts = Trial(_strict(recording.recipe(program))), dict[str, Verdict]()
    for launch, count in recording.launches(program).items():
        verdict = verdicts.setdefault(launch.kernel, Verdict())
        if prod(launch.size) > prod(launch.group or ()):
            proof = trial.prove(launch, _HALVES)
            verdict.launches += count
            verdict.splitting += count * bool(proof.parts)
            verdict.obstacle = verdict.obstacle or proof.obstacle

    # Each native run comes before any poisoned one, so that a crash shows whose fault it is.
    varying = set()
    for name, launch, before in recording.samples(program):
        print(f"{name}, {NATIVELY}", flush=True)
        if mismatch(trial.native(launch, before), trial.native(launch, before)):
            varying.add(name)

    for name, launch, before in recording.samples(program):
        if name in varying:
            continue
        print(f"{name}, with poisoned bytes", flush=True)
        verdict, native = verdicts[launch.kernel], trial.native(launch, before)
        verdict.samples += 1
        for shares in (_HALVES, _UNEVEN):
            proof = trial.prove(launch, shares)
            verdict.claims |= _claims(launch, proof)
            verdict.split |= bool(proof.parts)
            if difference := trial.difference(launch, proof, before, native):
                verdict.differences.append(f"{name}, {difference}")
    return verdicts


def _strict(recipe: m.Recipe) -> m.Recipe:
    """Without leave to round as it likes, a driver gives the same bits for any size of launch."""
    units = (replace(unit, options=_RELAXED.sub("", unit.options)) for unit in recipe.units)
    return replace(recipe, units=tuple(units))


def _claims(launch: m.Launch, proof: Proof) -> bool:
    return proof.whole is not None and any(
        access.sure or {access.reads, access.writes} != {(argument.start, argument.end)}
        for argument in launch.arguments
        if isinstance(argument, m.BufferArgument | m.ImageArgument)
        for access in proof.whole
        if access.buffer == argument.buffer
    )


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)
    folder = Path(sys.argv[1])
    (folder / "verdicts.json").write_bytes(msgspec.json.encode(audit(folder)))
