"""One case's program: `python -m benchmarks.regret.host TASK KERNEL N STRETCH LAUNCHES`."""

import json
import os
import statistics
import sys
import time
import warnings
from functools import cache

import numpy as np
import pyopencl as cl

from benchmarks.regret.workloads import GROUP, STEPS, Workload


class Program:
    def __init__(self, workload: Workload, queue: cl.CommandQueue) -> None:
        self.workload, self.queue = workload, queue
        context = queue.context
        self.kernel = cl.Kernel(cl.Program(context, workload.source).build(), workload.kernel)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.seed = int.from_bytes(os.urandom(2))  # A server would remember an earlier run's input.
        self.result = np.zeros(workload.out_bytes, np.uint8)
        self.buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, workload.out_bytes)]
        for data in (workload.input(self.seed) or bytes(4), workload.table()):
            self.buffers.append(cl.Buffer(context, flags, hostbuf=data))

    def step(self) -> float:
        """The seconds from writing the input to having the result."""
        self.seed += 1
        data = b"" if self.workload.iterated else self.workload.input(self.seed)
        began = time.perf_counter()
        if data:
            cl.enqueue_copy(self.queue, self.buffers[1], data, is_blocking=False)
        self.kernel.set_args(*self.buffers, *self.workload.values(self.seed))
        cl.enqueue_nd_range_kernel(self.queue, self.kernel, (self.workload.n,) * 2, GROUP)
        if self.workload.iterated:
            self.queue.finish()
            self.buffers[:2] = self.buffers[1::-1]
        else:
            cl.enqueue_copy(self.queue, self.result, self.buffers[0])
        return time.perf_counter() - began


def best_share(program: Program, launches: int) -> float:
    """Of the 19 that split, by a search that takes their times to have one minimum.

    The share is changed in place, which saves starting the program each time.
    """
    from outboard.driver.pool import pool

    @cache
    def seconds(index: int) -> float:
        pool.engine.planner.share = STEPS[index]
        if launches > 2 or program.workload.iterated:
            program.step()  # For its proof, and to move its data to the new cut.
        return statistics.median(program.step() for _ in range(launches))

    program.step()
    low, high = 0, 21
    for near in (8, 5, 3, 2, 1):  # Fibonacci's numbers, so that each round measures one more.
        if seconds(min(low + near, 19)) < seconds(min(high - near, 19)):
            high -= near
        else:
            low += near
    return STEPS[min(max(low + 1, 1), 19)]


def main(task: str, name: str, *numbers: str) -> None:
    warnings.simplefilter("ignore", cl.CompilerWarning)
    n, stretch, launches = map(int, numbers)
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    began = time.perf_counter()
    program = Program(Workload(name, n, stretch), queue)
    if task == "search":
        print(best_share(program, launches))
    else:
        print(json.dumps([time.perf_counter() - began, *[program.step() for _ in range(launches)]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
