"""features.c's method and most of its features, through pyopencl."""

import math
import statistics
import sys
import threading
import time
import zlib
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, Path(sys.argv[1]).read_text()).build()
scramble, peek, stir, swizzle = (
    cl.Kernel(program, name) for name in ("scramble", "peek", "stir", "swizzle")
)
FLAGS = cl.mem_flags


class Uses:
    def __init__(self, size: int) -> None:
        self.size, self.side = size, math.isqrt(size // 4)
        self.host = np.empty(size // 4, np.uint32)
        self.words = cl.Buffer(context, FLAGS.READ_WRITE, size)
        self.seen = cl.Buffer(context, FLAGS.WRITE_ONLY, 4)
        self.images: list[cl.Image] = []

    def _stir(self, buffer: cl.Buffer) -> cl.Event:
        return stir(queue, (self.size // 64,), None, buffer)

    def _scramble(self) -> None:
        scramble(queue, (self.size // 64,), None, self.words, self.host[0])

    def _step(self, buffer: cl.Buffer, launches: int = 1) -> None:
        cl.enqueue_copy(queue, buffer, self.host)
        for _ in range(launches):
            self._stir(buffer)
        cl.enqueue_copy(queue, self.host, buffer)

    def write(self) -> None:
        cl.enqueue_copy(queue, self.words, self.host)
        peek(queue, (1,), None, self.words, self.seen, np.uint32(len(self.host)))
        cl.enqueue_copy(queue, self.host[:1], self.seen)

    def read(self) -> None:
        self._scramble()
        cl.enqueue_copy(queue, self.host, self.words)

    def read_beside_python(self) -> None:
        """The interpreter is kept busy, and asks after the read about once in 2 ms."""
        self._scramble()
        read = cl.enqueue_copy(queue, self.host, self.words, is_blocking=False)
        queue.flush()
        while read.command_execution_status > cl.command_execution_status.COMPLETE:
            until = time.perf_counter() + 0.002
            while time.perf_counter() < until:
                pass

    def step(self) -> None:
        self._step(self.words)

    def launches(self) -> None:
        self._step(self.words, 1000)

    def sub_buffer(self) -> None:
        self._step(self.words.get_sub_region(0, self.size))

    def create(self) -> None:
        made = cl.Buffer(context, FLAGS.COPY_HOST_PTR, hostbuf=self.host)
        self._stir(made)
        cl.enqueue_copy(queue, self.host, made)

    def map(self) -> None:
        def mapped(flags: int) -> np.ndarray:
            return cl.enqueue_map_buffer(queue, self.words, flags, 0, len(self.host), np.uint32)[0]

        mapped(cl.map_flags.WRITE_INVALIDATE_REGION)[:] = self.host
        self._stir(self.words)
        self.host[:] = mapped(cl.map_flags.READ)

    def rectangle(self) -> None:
        half = {
            "buffer_origin": (0, 0),
            "host_origin": (0, 0),
            "region": (2 * self.side, self.side),
            "buffer_pitches": (4 * self.side,),
        }
        cl.enqueue_copy(queue, self.words, self.host, **half)
        self._stir(self.words)
        cl.enqueue_copy(queue, self.host, self.words, **half)

    def image(self) -> None:
        square = (self.side, self.side)
        rgba = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
        while len(self.images) < 2:
            self.images.append(cl.create_image(context, FLAGS.READ_WRITE, rgba, square))
        cl.enqueue_copy(queue, self.images[0], self.host, origin=(0, 0), region=square)
        swizzle(queue, square, None, *self.images)
        cl.enqueue_copy(queue, self.host, self.images[1], origin=(0, 0), region=square)

    def event(self) -> None:
        self._stir(self.words).wait()

    def callback(self) -> None:
        called, done = threading.Event(), self._stir(self.words)
        done.set_callback(cl.command_execution_status.COMPLETE, lambda _: called.set())
        queue.flush()
        called.wait()


def measure(label: str) -> None:
    name, size = label.split(":")
    uses, times = Uses(int(size)), []
    while len(times) < 4 or sum(times[1:]) < 0.1:
        noise = np.random.SFC64(None if times else 0)
        uses.host[:] = noise.random_raw(uses.size // 8).view(np.uint32)
        began = time.perf_counter()
        getattr(uses, name)()
        times.append(time.perf_counter() - began)
        if len(times) == 1:
            print(f"{label} digest: {zlib.crc32(uses.host)}")
    print(f"{label}: {statistics.median(times[1:]):.4e}", flush=True)


for label in sys.argv[2:]:
    measure(label)
