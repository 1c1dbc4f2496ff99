"""Kernels are summarised when first asked for, and only once on a machine."""

import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from outboard.kernels import program
from outboard.kernels.analyst import Analyst
from outboard.protocol.analysis import Analysed, Prove, Summarise
from outboard.worker import analyst as process
from outboard.worker.analyst import StoredSummaries
from tests.kernels.asking import A, B, kernel, question

SOURCE = "kernel void other(global int *a) { *a = 1; }\n" + kernel(
    "for (int k = i; k < n; k += get_global_size(0)) a[k] = b[k + 1];"
)
ONE_KERNEL = replace(question(SOURCE), kernels=("k",))
LAUNCH = Prove(1, "k", (A, B, b"\xff\0\0\0"), None, (64,), (8,), (0.5, 0.5))


def test_only_the_kernels_asked_for_are_summarised():
    analyst = Analyst()
    assert analyst.answer(replace(ONE_KERNEL, kernels=())) == Analysed({}, portable=True)
    assert analyst.answer(LAUNCH).whole is None
    other, k = (analyst.answer(Summarise(1, (name, "absent"))) for name in ("other", "k"))
    assert (list(other.kernels), other.parts) == (["other"], None)
    assert list(k.kernels) == ["k"]
    assert k.parts
    assert len(analyst.answer(LAUNCH).parts) == 2


def test_a_later_analyst_gives_the_same_answers_without_parsing(monkeypatch):
    first = Analyst()
    answers = [first.answer(ONE_KERNEL), first.answer(LAUNCH)]
    monkeypatch.setattr(program, "Program", None)
    later = Analyst(first.learned.get)
    assert [later.answer(ONE_KERNEL), later.answer(LAUNCH)] == answers
    assert not later.learned


@pytest.mark.parametrize(
    "changed",
    [
        question(SOURCE + " "),
        question(SOURCE, "-DX"),
        question(SOURCE, headers={"a.h": b""}),
        question(SOURCE, macros=[{"X": 1}]),
        replace(ONE_KERNEL, address_bits=(32,)),
    ],
)
def test_nothing_is_recalled_for_other_content(changed):
    first, later = Analyst(), Analyst()
    first.answer(ONE_KERNEL)
    later.answer(changed)
    assert later.learned
    assert first.learned.keys().isdisjoint(later.learned)


def test_a_kernel_that_ran_out_of_time_is_not_tried_again(monkeypatch):
    def too_slow(*_):
        raise TimeoutError

    first = Analyst()
    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(program.Program, "summary", too_slow)
        first.answer(ONE_KERNEL)
    later = Analyst(first.learned.get)
    assert list(later.answer(question(SOURCE)).kernels) == ["other"]


def test_a_damaged_or_foreign_file_counts_as_missing(tmp_path, monkeypatch):
    stored = StoredSummaries(tmp_path)
    stored.put("a", b"summary")
    assert StoredSummaries(tmp_path).get("a") == b"summary"
    whole = (tmp_path / "a").read_bytes()
    (tmp_path / "b").write_bytes(whole)
    assert stored.get("b") is None
    for damaged in (b"", whole[:-1], whole[:32], whole.replace(b"summary", b"summery")):
        (tmp_path / "a").write_bytes(damaged)
        assert stored.get("a") is None
    (tmp_path / "a").write_bytes(whole)
    monkeypatch.setattr(process, "_version", lambda: bytes(32))
    assert StoredSummaries(tmp_path).get("a") is None


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    stored = StoredSummaries(tmp_path / "file")
    stored.put("a", b"summary")
    assert stored.get("a") is None


def test_the_files_used_longest_ago_make_room(tmp_path):
    stored = StoredSummaries(tmp_path, limit=1 << 20)
    for number in range(100):
        stored.put(str(number), bytes(50_000))
        os.utime(tmp_path / str(number), (number, number))
        assert stored.get("0")
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 1 << 20
    assert stored.get("98")
    assert stored.get("1") is None


def test_time_spent_waiting_does_not_count(pytestconfig):
    script = """if 1:
        import time
        from outboard.kernels import options, program
        from outboard.worker.analyst import Analyst, answer_in_time
        from tests.kernels.asking import kernel, question
        options.wanted_macros = lambda unit: time.sleep(1) or ()
        print(*answer_in_time(Analyst(), question(kernel("")), 0.5).kernels)
    """
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath) == b"k\n"
