"""A workload as an ordinary pyopencl program, for `outboard run`. It prints JSON."""

import json
import os
import statistics
import sys
import time
import warnings

import numpy as np
import pyopencl as cl

from benchmarks.regret.workloads import GROUP, KINDS, SIZES, STEPS, Workload

BANDS = 16
FINALISTS = 2


class Program:
    def __init__(self, workload: Workload, queue: cl.CommandQueue) -> None:
        self.workload, self.queue = workload, queue
        context = queue.context
        self.kernel = cl.Kernel(cl.Program(context, workload.source).build(), workload.kernel)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.seed = int.from_bytes(
            os.urandom(2)
        )  # A server would remember an earlier run's inputs.
        self.result = np.zeros(workload.out_bytes, np.uint8)
        self.buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, workload.out_bytes)]
        for data in (workload.input(self.seed) or bytes(4), workload.table()):
            self.buffers.append(cl.Buffer(context, flags, hostbuf=data))

    def launch(self, rows: range | None = None) -> cl.Event:
        n = self.workload.n
        self.kernel.set_args(*self.buffers, *self.workload.values(self.seed))
        size, offset = ((n, len(rows)), (0, rows.start)) if rows else ((n, n), None)
        return cl.enqueue_nd_range_kernel(self.queue, self.kernel, size, GROUP, offset)

    def step(self) -> float:
        """The seconds from writing the input to having the result."""
        self.seed += 1
        data = b"" if self.workload.iterated else self.workload.input(self.seed)
        began = time.perf_counter()
        if data:
            cl.enqueue_copy(self.queue, self.buffers[1], data, is_blocking=False)
        self.launch()
        if self.workload.iterated:
            self.queue.finish()
            self.buffers[:2] = self.buffers[1::-1]
        else:
            cl.enqueue_copy(self.queue, self.result, self.buffers[0])
        return time.perf_counter() - began


def sweep(program: Program) -> dict[str, float]:
    """Every 5% step once; then the best few, both ends and the middle as medians of five.

    The share is changed in place, which saves starting the program 21 times.
    """
    from outboard.driver.pool import pool

    def seconds(share: float, count: int) -> float:
        pool.engine.planner.share = share
        if program.workload.iterated:
            program.step()  # Its data moves to the new cut.
        return statistics.median(program.step() for _ in range(count))

    for share in (0, 1, 0.5):
        seconds(share, 1)
    glances = {share: seconds(share, 1) for share in STEPS}
    finalists = sorted(glances, key=glances.__getitem__)[:FINALISTS]
    return {f"{share:g}": seconds(share, 5) for share in {0, 0.5, 1, *finalists}}


def calibrate(queue: cl.CommandQueue, path: str) -> None:
    """For simulated devices: each workload's seconds in bands of rows, and three of its results."""
    found = {}
    for name in KINDS:
        for n in SIZES:
            program = Program(Workload(name, n), queue)
            results = []
            for _ in range(3):
                program.step()
                if program.workload.iterated:
                    cl.enqueue_copy(queue, program.result, program.buffers[1])
                results.append(program.result.copy())
            bands = [range(n * band // BANDS, n * (band + 1) // BANDS) for band in range(BANDS)]
            events = [[program.launch(rows) for rows in bands] for _ in range(2)]
            queue.finish()
            spans = [[event.profile.end - event.profile.start for event in each] for each in events]
            found[f"{name} {n} seconds"] = np.min(spans, axis=0) / 1e9
            found[f"{name} {n} results"] = np.array(results)
    np.savez(path, **found)


def main(task: str, *words: str) -> None:
    warnings.simplefilter("ignore", cl.CompilerWarning)
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    if task == "calibrate":
        return calibrate(queue, *words)
    if task == "untrained":
        from outboard.driver.pool import pool
        from outboard.planner.guess import UNTRAINED

        pool.engine.planner.estimator.model = UNTRAINED
    name, n, stretch, launches = words[0], *map(int, words[1:])
    program = Program(Workload(name, n, stretch), queue)
    time.sleep(0.8)  # A program's own set-up. The server, the builds and the summary all arrive.
    print(
        json.dumps(sweep(program) if task == "sweep" else [program.step() for _ in range(launches)])
    )
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
