"""A client without libclang or islpy."""

import sys

import pytest
from msgspec.structs import replace

from emulator.profiles import PROFILES
from outboard.engine.journal import Ran
from outboard.kernels.additions import PRELUDE, only_adds
from outboard.kernels.analyst import Analyst
from outboard.protocol import analysis as a
from outboard.protocol import messages as m
from simulation import kernels
from simulation.machines import Machine
from simulation.programs import Host
from simulation.world import World

GROUPED = b"kernel void ids(global int *a) { a[get_global_id(0)] = get_group_id(0); }"

PROGRAM = """
import os, sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name == "clang" else find(name, *more)
import numpy, psutil, pyopencl as cl

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4096)
from outboard.driver.pool import pool
pool.engine.output.journal = journal = []

def parts(comment):
    journal.clear()
    cl.Program(queue.context, sys.argv[1] + comment).build().ids(queue, (1024,), (64,), buffer)
    cl.enqueue_copy(queue, result := numpy.empty(1024, "i"), buffer)
    assert (result == numpy.arange(1024) // 64).all()
    return [each.share for each in journal if hasattr(each, "share")]

print(parts(""))
for worker in psutil.Process(int(sys.argv[2])).children():
    for analyst in worker.children():
        print("NoNewPrivs:\\t1" in open(f"/proc/{analyst.pid}/status").read())
        analyst.kill()
        while analyst.is_running():
            queue.finish()
cl.enqueue_fill_buffer(queue, buffer, b"x", 0, 4096)
parts("// A question may cross the news of that death.")
print(parts("// " + os.urandom(8192).hex()), len(pool._loop.channels))
"""


def test_a_confined_worker_lends_an_analyst_and_another_if_that_dies(run, server):
    command = [sys.executable, "-c", PROGRAM, GROUPED.decode(), server.process.pid]
    assert run(command, "split=0.5").stdout == "[0.5, 0.5]\nTrue\n[0.5, 0.5] 2\n"


def pool(answer):
    server = Machine(kernels.device(1e-5, analyst=answer), PROFILES["lan"])
    world = World([Machine(kernels.device(1e-5)), server], "auto")
    world.engine.output.journal = []
    return Host(world)


def members_used(host):
    out, source, journal = host.create(65536), host.create(65536), host.engine.output.journal
    for n in range(6):
        journal.clear()
        host.write(source, (0, 65536), bytes([n, 1]) * 32768)
        host.launch("scale", out, source)
        host.read(out)
    host.verify()
    return {each.member for each in journal if isinstance(each, Ran)}


def test_auto_splits_with_it_and_again_after_the_server_has_been_lost():
    host = pool(kernels.answer)
    assert members_used(host) == {0, 1}
    host.world.machines[1].kill()
    assert members_used(host) == {0}
    host.world.machines[1].up = True
    host.world.sleep(2)
    assert members_used(host) == {0, 1}


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        (a.Proof, lambda each: replace(each, parts=each.parts[1:])),
        (a.Proof, lambda each: replace(each, parts=(replace(each.parts[0], size=(1 << 20,)),))),
        (a.Proof, lambda each: replace(each, whole=(a.Access(7, (), (), ()),))),
        (a.Proof, lambda each: replace(each, whole=(a.Access(0, (8, 4), (), ()),))),
        (a.Proof, lambda _: a.Wanted(())),
        (a.Analysed, lambda each: replace(each, parts=m.Recipe((m.Unit(GROUPED, ""),)))),
        (a.Analysed, lambda _: a.Analysed({"scale": a.Outline((), (), (), False, False, "")})),
    ],
)
def test_a_server_whose_answer_does_not_fit_is_dropped(kind, spoil):
    def answer(question):
        given = kernels.answer(question)
        return spoil(given) if isinstance(given, kind) else given

    host = pool(answer)
    assert members_used(host) == {0}
    assert "does not fit the question" in "".join(host.world.said)


def test_a_rewritten_program_may_differ_only_by_the_range():
    source = b"int group( void ) { return get_group_id(0); }\n" + GROUPED.replace(
        b"get_group_id(0)", b"group()"
    )
    recipe = m.Recipe((m.Unit(source, "-DA=1"),))
    rewritten = Analyst().answer(a.Analyse(0, recipe, None)).parts
    (unit,) = rewritten.units
    assert only_adds(recipe, rewritten)
    for other in (
        replace(unit, options="-DA=2"),
        replace(unit, headers={"more.h": b""}),
        replace(unit, source=unit.source.replace(b"a[", b"a[1 + ")),
        replace(unit, source=PRELUDE.encode() + unit.source),
    ):
        assert not only_adds(recipe, replace(rewritten, units=(other,)))
