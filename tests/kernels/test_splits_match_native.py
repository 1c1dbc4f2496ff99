"""Generated kernels give native's bytes when split, and do not once a safeguard is taken away."""

import sys

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from conformance.audit.poison import Trial
from outboard.engine.journal import Journal, Ran
from outboard.kernels import accessors, expressions, pieces, proof
from outboard.protocol.messages import BufferArgument, Launch, Recipe, Unit
from tests.kernels import generator, host

SEEDS = range(max(map(len, generator.TRAPS.values())))
"""Enough for every form of every trap."""


def generate(seed, **amounts):
    """A program's trial, with each of its cases and launches."""
    cases = generator.cases(seed, **amounts)
    trial = Trial(Recipe((Unit(generator.source(cases).encode(), f"-w {generator.OPTIONS}"),)))
    for case in cases:
        views = (BufferArgument(n, 4 * at, 4 * (at + generator.WORDS)) for n, at in case.views)
        arguments = (*views, *host.values(case))
        yield trial, case, Launch(0, case.name, arguments, case.offset, case.size, case.group)


@pytest.fixture(scope="module")
def trials():
    return [each for seed in SEEDS for each in generate(seed, launches=2)]


def wrong(trials, trap, change=lambda proof: proof):
    """How the first launch of a trap that differs from native does so."""
    for trial, case, launch in trials:
        if case.trap == trap:
            found, before = change(trial.prove(launch, case.shares)), host.contents()
            assert found.whole
            if difference := trial.difference(launch, found, before, trial.native(launch, before)):
                return f"{difference}\n{case.kernel}"
    return ""


@pytest.mark.parametrize("trap", [*generator.TRAPS, "random"])
def test_parts_given_only_their_bytes_match_native(trials, trap):
    assert not wrong(trials, trap)
    assert any(trial.prove(launch, c.shares).parts for trial, c, launch in trials if c.trap == trap)


@pytest.mark.parametrize("trap", ["wrap", "mul24", "casts", "aliases", "atomics", "data"])
def test_results_go_wrong_with_the_proof_switched_off(trials, trap, monkeypatch):
    monkeypatch.setattr(proof, "conflict", lambda footprint: None)
    assert wrong(trials, trap)


def test_results_go_wrong_if_integers_never_wrap(trials, monkeypatch):
    monkeypatch.setattr(pieces, "wrapped", lambda cell, form, *_: [(cell, form)])
    assert wrong(trials, "wrap")


def test_results_go_wrong_if_a_bool_fills_a_vector_with_one(monkeypatch):
    monkeypatch.setattr(expressions, "_is_widened_bool", lambda node: False)
    assert wrong(generate(0), "bools")


def test_results_go_wrong_if_a_doubtful_swizzle_is_taken_for_a_cast(monkeypatch):
    resolve = accessors.Accessors.resolve
    monkeypatch.setattr(
        accessors.Accessors, "resolve", lambda self, text: resolve(self, text.replace(".yx", ""))
    )
    assert wrong(generate(2), "macros")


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
