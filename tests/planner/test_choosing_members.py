import math

import msgspec
import pytest

from emulator.profiles import PROFILES, Profile
from outboard.engine.eligibility import Eligibility
from outboard.engine.journal import Outcome, Ran
from outboard.planner.interface import Readiness
from outboard.planner.objectives import RADIOS, energy
from outboard.protocol import analysis
from outboard.protocol import messages as m
from simulation import kernels
from tests.planner.pools import KIB, Pool


@pytest.mark.parametrize("seconds", [(0.2, 0.2), (0.2, 0.08), (0.1, 0.3), (0.3, 0.3, 0.15)])
def test_members_reach_their_summed_speed_by_the_third_launch(seconds):
    pool = Pool(*seconds)
    assert max(pool.frames(6)[2:]) < 1.08 / sum(1 / each for each in seconds)
    pool.verify()


def test_a_launch_that_cannot_be_split_goes_to_the_faster_member():
    pool = Pool(0.2, 0.02)
    assert max(pool.frames(5, "total")[2:]) < 0.025
    assert pool.shares() == {1: 1}
    pool.verify()


def test_a_link_that_costs_more_than_the_launch_is_left_alone():
    pool = Pool(0.02, 0.001, link=Profile.steady(0.5, 0.5, 200))
    assert max(pool.frames(40)) < 0.0245
    assert max(pool.frames(40)) < 0.0205


def test_transfers_overlap_compute_on_one_server():
    pool = Pool(30, 0.04, link="wifi", size=512 * KIB)
    assert pool.frames(4)[-1] < 0.07  # Each of the three stages takes about 0.04 s.
    pool.verify()


def test_a_tenfold_drop_is_followed_within_three_launches_and_so_is_its_end():
    pool = Pool(0.1, 0.005, link="wifi", size=256 * KIB)
    before = pool.frames(6)[-1]
    pipe = pool.world.machines[1].pipe
    pipe.change(Profile.steady(10, 10, 5))
    assert max(pool.frames(6)[2:]) < 0.09
    pipe.change(Profile.steady(0.1, 0.1, 5))
    pool.frames(30)
    assert pool.shares() == {0: 1}
    pipe.change(PROFILES["wifi"])
    assert pool.frames(60)[-1] < 1.1 * before
    pool.verify()


def test_a_link_that_was_never_good_is_noticed_when_it_improves():
    pool = Pool(0.05, 0.005, link=Profile.steady(0.5, 0.5, 5), size=256 * KIB)
    pool.frames(40)
    pool.world.machines[1].pipe.change(PROFILES["lan"])
    assert pool.frames(100)[-1] < 0.012


@pytest.mark.parametrize("figure", [0, -1, math.nan, math.inf, 1e300, 1e-300])
def test_nonsense_about_the_link_changes_no_result(figure):
    pool = Pool(0.05, 0.05)
    for total in (-5, 1 << 62, 0):
        pool.engine.members[1].link = m.Link(figure, figure, figure, total, -total, 7, total)
        pool.auto.measured(1)
        assert pool.frame() < 0.1
    pool.verify()


@pytest.mark.parametrize("seconds", [0.003, 0.05, 5])
def test_analysis_delays_a_launch_by_five_milliseconds_at_most(seconds):
    pool = Pool(0.1, 0.1, analysis_seconds=seconds)
    for _ in range(60):
        began = pool.world.clock()
        pool.frame()
        assert min(run.issued for run in pool.runs()) - began < 0.005
    assert (len(pool.shares()) == 2) == (seconds < 5)


def test_a_long_first_launch_whose_proof_is_late_is_placed_by_its_estimate():
    def answer(question):
        given = kernels.answer(question)
        heavy = isinstance(given, analysis.Proof)
        return msgspec.structs.replace(given, work={"float": 1e5}) if heavy else given

    pool = Pool(2, 0.1, answer=answer, analysis_seconds=0.03)
    pool.redescribe(1, MAX_COMPUTE_UNITS=20)
    assert pool.frame() < 0.12


def test_a_long_queue_waits_for_a_first_timing_before_it_is_committed():
    pool = Pool(0.1, 0.002)

    def queue():
        for _ in range(100):
            pool.launch("total", pool.out, pool.source)
        pool.read(pool.out)

    assert pool.timed(queue) < 0.7  # Locally it would take 10 s.
    pool.verify()


@pytest.mark.parametrize("analysis_seconds", [0.001, 1.5])
@pytest.mark.parametrize("alike", [False, True])
def test_a_program_whose_code_may_differ_stays_with_a_compiler(
    alike, analysis_seconds, monkeypatch
):
    source = b"#ifdef cl_khr_fp64\n#endif\n" + kernels.SOURCE
    kernels.answer(analysis.Analyse(0, kernels.RECIPE, None))
    monkeypatch.setattr(kernels, "RECIPE", m.Recipe((m.Unit(source, ""),)))

    def answer(question):
        given = kernels.answer(question)
        is_summary = isinstance(given, analysis.Analysed)
        return msgspec.structs.replace(given, portable=False) if is_summary else given

    pool = Pool(0.1, 0.01, answer=answer, analysis_seconds=analysis_seconds)
    if not alike:
        pool.redescribe(1, NAME="another device")
    pool.frames(40)
    assert len({record.member for record in pool.journal if isinstance(record, Ran)}) == 1 + alike


def test_a_decision_records_its_prediction_its_alternatives_and_its_outcome():
    pool = Pool(0.1, 0.1, link="wifi")
    seconds = pool.frames(5)[-1]
    decision = pool.runs()[0].decision
    (outcome,) = [each for each in pool.journal[pool.mark :] if isinstance(each, Outcome)]
    assert outcome == Outcome(decision.number, pytest.approx(seconds))
    assert decision.predicted == pytest.approx(seconds, rel=0.1)
    assert decision.alternatives == {
        "member 0 alone": pytest.approx(0.1, rel=0.05),
        "member 1 alone": pytest.approx(0.11, rel=0.1),
    }


@pytest.mark.parametrize(
    ("watts", "radio", "member"), [(5, "wifi", 1), (0.5, "wifi", 0), (5, "lte", 1), (1, "lte", 0)]
)
def test_energy_weighs_the_device_against_the_radio(watts, radio, member):
    pool = Pool(0.2, 0.2, link=radio, objective=energy(watts, RADIOS[radio]))
    pool.frames(8)
    assert pool.shares() == {member: 1}
    decision = pool.runs()[0].decision
    assert 0 < decision.joules < min(decision.energies.values())
    pool.verify()


def test_energy_counts_the_tail_between_launches_that_are_far_apart():
    pool = Pool(0.3, 0.01, link="lte", objective=energy(5, RADIOS["lte"]))
    pool.frames(5)
    assert pool.shares() == {1: 1}
    for _ in range(3):
        pool.world.sleep(20)
        pool.frame()
    assert pool.shares() == {0: 1}


def test_energy_finds_out_that_a_result_packs_well():
    pool = Pool(0.025, 0.002, link="lte", size=256 * KIB, objective=energy(5, RADIOS["lte"]))
    pool.fill(pool.source, 0, pool.size, b"\1\0\0\0")
    pool.refresh = lambda: None
    pool.frames(4)
    assert pool.shares() == {1: 1}


def test_a_step_runs_at_home_though_the_pool_says_that_no_member_is_ready(monkeypatch):
    """As it does while a program that may compile differently is being checked."""
    pool = Pool(0.05, 0.05)
    pool.frame("total")
    monkeypatch.setattr(Eligibility, "readiness", lambda *_: Readiness.COMING)
    pool.redescribe(1, MAX_COMPUTE_UNITS=50)
    assert max(pool.frames(5, "total")) < 0.2
    pool.verify()
