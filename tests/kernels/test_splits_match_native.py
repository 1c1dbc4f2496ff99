"""Generated kernels give native's bytes when split, and do not once a safeguard is taken away."""

import sys

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from outboard.engine.journal import Journal, Ran
from outboard.kernels import pieces, proof
from tests.kernels import generator, host
from tests.kernels.poison import Trial

SEEDS = range(max(map(len, generator.TRAPS.values())))
"""Enough for every form of every trap."""


@pytest.fixture(scope="module")
def trials():
    queue = host.open_queue()
    return [Trial(queue, seed, launches=2) for seed in SEEDS]


def wrong(trials, trap, change=lambda proof: proof):
    """Whether any launch of a trap differs from native."""
    return any(
        not trial.agrees(case, change(trial.prove(case)))
        for trial in trials
        for case in trial.cases
        if case.trap == trap
    )


@pytest.mark.parametrize("trap", [*generator.TRAPS, "random"])
def test_parts_given_only_their_bytes_match_native(trials, trap):
    assert not wrong(trials, trap)
    assert any(trial.prove(c).parts for trial in trials for c in trial.cases if c.trap == trap)


@pytest.mark.parametrize("trap", ["wrap", "mul24", "casts", "aliases", "atomics", "data"])
def test_results_go_wrong_with_the_proof_switched_off(trials, trap, monkeypatch):
    monkeypatch.setattr(proof, "clash", lambda footprint: None)
    assert wrong(trials, trap)


def test_results_go_wrong_if_integers_never_wrap(trials, monkeypatch):
    monkeypatch.setattr(pieces, "wrapped", lambda cell, form, *_: [(cell, form)])
    assert wrong(trials, "wrap")


def test_results_go_wrong_with_an_offset_alone(trials):
    assert wrong(trials, "whole", lambda found: replace(found, extra=()))


@pytest.mark.parametrize("trap", ["lanes", "data"])
def test_results_go_wrong_if_every_write_is_taken_as_sure(trials, trap):
    def overconfident(found):
        return replace(
            found,
            whole=[replace(a, reads=(), sure=a.writes) if a.writes else a for a in found.whole],
        )

    assert wrong(trials, trap, overconfident)


def test_an_unchanged_program_gets_natives_results_from_a_split_pool(run, tmp_path, pytestconfig):
    command = [sys.executable, "-m", "tests.kernels.host", 0]
    root = pytestconfig.rootpath
    split = run(command, "split=0.5", cwd=root, env={"OUTBOARD_JOURNAL": str(tmp_path)})
    assert split.stdout == run(command, None, cwd=root).stdout
    (journal,) = (msgpack.decode(path.read_bytes(), type=Journal) for path in tmp_path.iterdir())
    parts = {
        r.kernel.partition("_")[0] for r in journal.records if isinstance(r, Ran) and r.share < 1
    }
    assert parts >= {"lanes", "casts", "data", "whole", "groups", "vectors", "structs"}
