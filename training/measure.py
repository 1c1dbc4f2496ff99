"""Time each training kernel on the OpenCL device, and print rows of `timings.csv`."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_name("kernels.cl").read_text()
ITEMS, GROUP = 16384, 64


def launches() -> Iterator[tuple[str, int]]:
    """Each kernel's name, with each value of its `k`."""
    return (
        (name, k) for name in re.findall(r"^KERNEL\((\w+)\)", SOURCE, re.M) for k in (8, 48, 256)
    )


def main() -> None:
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    program = cl.Program(context, SOURCE).build()
    values = np.random.default_rng(0).random(ITEMS, np.float32)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=values) for _ in range(2)]
    cores = queue.device.max_compute_units
    for name, k in launches():
        kernel = cl.Kernel(program, name)
        events = [kernel(queue, (ITEMS,), (GROUP,), *buffers, np.int32(k)) for _ in range(5)]
        queue.finish()
        print(
            name, k, cores * min(each.profile.end - each.profile.start for each in events), sep=","
        )


if __name__ == "__main__":
    main()
