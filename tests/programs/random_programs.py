"""Random OpenCL programs with defined results, which print all that they can observe.

    python tests/programs/random_programs.py FIRST_SEED COUNT [--steps N] [--diet NAME] [--bytes N]
                                             [--modern]

Two correct drivers print the same lines. Each line is flushed, so a test can bring on a fault when
it has read some. Every command waits for the one before it, whichever queue each is on.
"""

import argparse
import ctypes
import random
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

from outboard.cl import constants as c
from outboard.cl.errors import CLError
from tests.driver.opencl import OpenCL, words
from tests.programs.diets import DIETS, Diet

KERNELS = ["update", "replace", "strided", "neighbours", "gather", "count", "totals"]
MODERN_KERNELS = ["scanned", "reduced", "ragged", "anywhere"]
ALIGNMENT = 1024
RGBA8 = np.array([c.RGBA, c.UNSIGNED_INT8], np.uint32)


class Buffer(NamedTuple):
    handle: int
    size: int
    root: int
    """Equal for buffers that may share bytes."""
    nested: bool = False


class Image(NamedTuple):
    handle: int
    width: int
    height: int


class Program:
    def __init__(self, api, kernels, seed, diet, largest):
        self.api, self.kernels, self.largest = api, kernels, largest
        self.chance = random.Random(seed)
        self.data = Diet(diet, seed).data
        self.queues = [
            api.queue,
            api.new_queue(),
            api.new_queue(c.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
        ]
        self.buffers, self.images = [], []
        self.last = None
        self.gate = None
        """A user event that holds back all commands since it was made."""
        self.late, self.awaited, self.kept = [], [], []
        self.roots = 0

    def run(self, steps):
        for make in (self.create, self.create, self.create_image, self.create_image):
            make()
        names, weights = zip(*STEPS.items(), strict=True)
        for name in self.chance.choices(names, weights, k=steps):
            getattr(self, name)()
        self.wait()
        for buffer in self.buffers:
            self.read(buffer, (0, buffer.size))
        self.wait()
        for each in self.buffers + self.images:
            self.api.ReleaseMemObject(each.handle)
        for queue in self.queues[1:]:
            self.api.ReleaseCommandQueue(queue)

    def enqueue(self, name, *arguments):
        queue = self.chance.choice(self.queues)
        waits = [self.last] if self.last else []
        answer = getattr(self.api, f"Enqueue{name}")(queue, *arguments, waits)
        if self.last and self.last != self.gate:
            self.api.ReleaseEvent(self.last)
        pointer, self.last = answer if isinstance(answer, tuple) else (None, answer)
        self.api.Flush(queue)
        return pointer

    def blocking(self):
        return self.chance.random() < 0.5 and not self.gate

    def send(self, size, place):
        """Behind a gate, the host's bytes are put in place only just before it opens."""
        data = self.data(size, place)
        host = np.zeros_like(data) if self.gate else data.copy()
        self.late += [(host, data)] if self.gate else []
        self.kept.append(host)
        return host

    def receive(self, name, size):
        host = np.zeros(size, np.uint8)
        self.awaited.append((name, host))
        return host

    def span(self, size, unit=1):
        """An offset and a length. Often all, so that later transfers meet earlier ones."""
        if self.chance.random() < 0.5:
            return 0, size // unit * unit
        start = self.chance.randrange(size // unit)
        return start * unit, self.chance.randint(1, size // unit - start) * unit

    def pair(self):
        first = self.chance.choice(self.buffers)
        return first, self.chance.choice([each for each in self.buffers if each.root != first.root])

    def box(self, size, shape):
        """An origin and pitches that fit a shape into this many bytes."""
        width, rows, slices = shape
        row = self.chance.randint(width, size // (rows * slices))
        layer = row * self.chance.randint(rows, size // (row * slices))
        return (self.chance.randint(0, row - width), 0, 0), row, layer

    def shape(self, size):
        rows, slices = self.chance.randint(1, 8), self.chance.randint(1, 3)
        return self.chance.randint(1, size // (rows * slices)), rows, slices

    def window(self, image):
        (x, width), (y, height) = self.span(image.width), self.span(image.height)
        return (x, y, 0), (width, height, 1)

    # The steps

    def wait(self):
        if self.gate:
            for host, data in self.late:
                host[:] = data
            self.api.SetUserEventStatus(self.gate, c.COMPLETE)
        if self.last:
            self.api.WaitForEvents([self.last])
            say("status", self.api.status(self.last))
        for name, host in self.awaited:
            say(name, len(host), zlib.crc32(host))
        self.gate, self.late, self.awaited = None, [], []

    def hold(self):
        self.wait()
        self.gate = self.last = self.api.user_event()

    def create(self):
        size = 4 * self.chance.randint(16, self.chance.choice([256, 4096, self.largest // 4]))
        flag = self.chance.choice([c.MEM_COPY_HOST_PTR] * 3 + [c.MEM_USE_HOST_PTR])
        self.roots += 1
        # Intel's runtime, a reference, refuses sub-buffers of host memory that is not aligned.
        room = np.empty(size + ALIGNMENT, np.uint8)
        self.kept.append(room[-room.ctypes.data % ALIGNMENT :][:size])
        self.kept[-1][:] = self.data(size, None)
        handle = self.api.CreateBuffer(self.api.context, flag, size, self.kept[-1])
        self.buffers.append(Buffer(handle, size, self.roots))

    def divide(self):
        parent = self.chance.choice(self.buffers)
        if not parent.nested and parent.size > ALIGNMENT:
            start, size = self.span(parent.size, ALIGNMENT)
            region = words(start, size)
            handle = self.api.CreateSubBuffer(parent.handle, 0, c.BUFFER_CREATE_TYPE_REGION, region)
            self.buffers.append(Buffer(handle, size, parent.root, nested=True))

    def release(self):
        """Perhaps while commands or sub-buffers still need it."""
        if len({each.root for each in self.buffers}) > 2:
            self.api.ReleaseMemObject(self.buffers.pop(self.chance.randrange(len(self.buffers)))[0])

    def write(self):
        buffer = self.chance.choice(self.buffers)
        start, size = self.span(buffer.size)
        host = self.send(size, (buffer.root, start))
        self.enqueue("WriteBuffer", buffer.handle, self.blocking(), start, size, host)

    def read(self, buffer=None, span=None):
        buffer = buffer or self.chance.choice(self.buffers)
        start, size = span or self.span(buffer.size)
        host = self.receive("read", size)
        self.enqueue("ReadBuffer", buffer.handle, self.blocking(), start, size, host)

    def fill(self):
        buffer, unit = self.chance.choice(self.buffers), self.chance.choice([1, 2, 4, 16, 64])
        pattern = self.chance.randbytes(unit)
        self.enqueue("FillBuffer", buffer.handle, pattern, unit, *self.span(buffer.size, unit))

    def copy(self):
        source, target = self.pair()
        start, size = self.span(min(source.size, target.size))
        to = self.chance.randint(0, target.size - size)
        self.enqueue("CopyBuffer", source.handle, target.handle, start, to, size)

    def copy_rect(self):
        source, target = self.pair()
        if source.nested or target.nested:
            return  # PoCL 3.1, the reference, crashes.
        shape = self.shape(min(source.size, target.size))
        (start, *pitches), (to, *others) = (
            self.box(source.size, shape),
            self.box(target.size, shape),
        )
        handles = source.handle, target.handle
        self.enqueue("CopyBufferRect", *handles, start, to, shape, *pitches, *others)

    def transfer_rect(self):
        buffer, reading = self.chance.choice(self.buffers), self.chance.random() < 0.5
        size, shape = buffer.size, self.shape(buffer.size)
        (origin, *pitches), (host_origin, *others) = self.box(size, shape), self.box(size, shape)
        host = self.receive("rectangle", size) if reading else self.send(size, (buffer.root, 0))
        name = "ReadBufferRect" if reading else "WriteBufferRect"
        places = origin, host_origin, shape, *pitches, *others
        self.enqueue(name, buffer.handle, self.blocking(), *places, host)

    def map(self):
        buffer = self.chance.choice(self.buffers)
        start, size = self.span(buffer.size)
        flags = self.chance.choice([c.MAP_READ, c.MAP_WRITE, c.MAP_WRITE_INVALIDATE_REGION])
        pointer = self.enqueue("MapBuffer", buffer.handle, self.blocking(), flags, start, size)
        self.wait()
        mapped = np.frombuffer((ctypes.c_char * size).from_address(pointer), np.uint8)
        if flags == c.MAP_WRITE_INVALIDATE_REGION:
            mapped[:] = self.data(size, (buffer.root, start))
        else:
            say("map", size, zlib.crc32(mapped))
        if flags == c.MAP_WRITE:
            mapped[self.chance.randrange(size)] ^= 0xFF
        self.enqueue("UnmapMemObject", buffer.handle, pointer)

    def iterate(self):
        """Upload a whole buffer for each of several launches, as a solver or a camera does."""
        out, source = self.pair()
        for _ in range(3):
            host = self.send(source.size, (source.root, 0))
            self.enqueue("WriteBuffer", source.handle, self.blocking(), 0, source.size, host)
            self.launch((out, source), "gather")
            self.read(out, (0, out.size))

    def launch(self, buffers=None, name=None):
        out, source = buffers or self.pair()
        choices = [each for each in self.kernels if each != "mirror"]
        name, count = name or self.chance.choice(choices), min(out.size, source.size) // 4
        source = out if name == "update" and self.chance.random() < 0.3 else source
        kernel, salt = self.kernels[name], np.uint32(self.chance.getrandbits(32))
        self.api.set(kernel, out.handle, source.handle, np.uint32(count), salt)
        start, size = self.span(count + 15, 1 if name in MODERN_KERNELS else 16)
        self.enqueue("NDRangeKernel", kernel, 1, [start], [size], [16])

    def mark(self):
        self.enqueue(self.chance.choice(["MarkerWithWaitList", "BarrierWithWaitList"]))

    def migrate(self):
        flags = self.chance.choice([0, c.MIGRATE_MEM_OBJECT_HOST])
        whole = [each.handle for each in self.buffers if not each.nested]
        if whole:
            self.enqueue("MigrateMemObjects", whole[:2], flags)

    def create_image(self):
        width, height = self.chance.randint(1, 90), self.chance.randint(1, 60)
        shape = words(c.MEM_OBJECT_IMAGE2D, width, height, *[0] * 6)
        pixels = self.data(4 * width * height, None)
        handle = self.api.CreateImage(self.api.context, c.MEM_COPY_HOST_PTR, RGBA8, shape, pixels)
        self.images.append(Image(handle, width, height))

    def transfer_image(self):
        image, reading = self.chance.choice(self.images), self.chance.random() < 0.6
        origin, region = self.window(image)
        row = 4 * (region[0] + self.chance.choice([0, 3]))
        size = row * region[1]
        host = self.receive("image", size) if reading else self.send(size, None)
        name = "ReadImage" if reading else "WriteImage"
        self.enqueue(name, image.handle, self.blocking(), origin, region, row, 0, host)

    def fill_image(self):
        image = self.chance.choice(self.images)
        colour = np.array(list(self.chance.randbytes(4)), np.uint32)
        self.enqueue("FillImage", image.handle, colour, *self.window(image))

    def copy_image(self):
        image, buffer = self.chance.choice(self.images), self.chance.choice(self.buffers)
        origin, region = self.window(image)
        if 4 * region[0] * region[1] > buffer.size or buffer.nested:
            return
        if self.chance.random() < 0.5:
            self.enqueue("CopyImageToBuffer", image.handle, buffer.handle, origin, region, 0)
        else:
            self.enqueue("CopyBufferToImage", buffer.handle, image.handle, 0, origin, region)

    def launch_on_images(self):
        (out, width, height), source = self.chance.sample(self.images, 2)
        kernel = self.kernels["mirror"]
        self.api.set(kernel, out, source.handle, np.int32(width), np.int32(height))
        self.enqueue("NDRangeKernel", kernel, 2, None, [96, 60], [16, 1])

    def blunder(self):
        """A call with exactly one thing wrong, which must change nothing."""
        api, queue, kernel = self.api, self.api.queue, self.kernels["update"]
        handle, size, *_ = self.chance.choice(self.buffers)
        image, host = self.chance.choice(self.images), np.zeros(size + 4, np.uint8)
        api.set(kernel, handle, handle, np.uint32(1), np.uint32(1))
        too_tall, beside = [(0, 0, 0), (0, 0, 0), (size, 2, 1)], [(image.width, 0, 0), (1, 1, 1)]
        name, *arguments = self.chance.choice(
            [
                ("EnqueueReadBuffer", queue, handle, True, 1, size, host),
                ("EnqueueWriteBuffer", queue, handle, True, size, 1, host),
                ("EnqueueWriteBuffer", queue, handle, True, 0, size, None),
                ("EnqueueCopyBuffer", queue, handle, handle, 0, 4, 8),
                ("EnqueueFillBuffer", queue, handle, b"four", 4, 2, 8),
                ("EnqueueFillBuffer", queue, handle, b"odd", 3, 0, 6),
                ("EnqueueMapBuffer", queue, handle, True, c.MAP_READ, 4, size),
                ("EnqueueReadBufferRect", queue, handle, True, *too_tall, 0, 0, 0, 0, host),
                ("EnqueueReadImage", queue, image.handle, True, *beside, 0, 0, host),
                ("EnqueueNDRangeKernel", queue, kernel, 4, None, [16] * 4, None),
                ("EnqueueNDRangeKernel", queue, kernel, 1, None, [40], [16]),
                ("SetKernelArg", kernel, 4, b"four"),
                ("SetKernelArg", kernel, 2, b"x"),
                ("CreateBuffer", api.context, 0, 0, None),
                ("CreateBuffer", api.context, c.MEM_COPY_HOST_PTR, 16, None),
                ("CreateBuffer", api.context, c.MEM_READ_ONLY | c.MEM_WRITE_ONLY, 16, None),
                ("CreateSubBuffer", handle, 0, c.BUFFER_CREATE_TYPE_REGION, words(0, size + 1)),
            ]
        )
        try:
            getattr(api, name)(*arguments)
        except CLError as error:
            say(name, error)
        else:
            say(name, "was accepted")


STEPS = {
    **dict.fromkeys(["launch", "write", "read"], 6),
    **dict.fromkeys(["create", "divide", "fill", "copy", "transfer_rect", "map", "blunder"], 2),
    **dict.fromkeys(["wait", "hold", "iterate", "release", "copy_rect", "mark", "migrate"], 1),
    **dict.fromkeys(["transfer_image", "fill_image", "copy_image", "launch_on_images"], 1),
}


def say(*what):
    print(*what, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--diet", choices=DIETS, default="mixed")
    parser.add_argument("--bytes", type=int, default=3 << 20, help="the largest buffer")
    parser.add_argument("--modern", action="store_true", help="also use OpenCL C 3.0's options")
    chosen = parser.parse_args()
    api = OpenCL()
    program = api.program(Path(__file__).with_suffix(".cl").read_text())
    kernels = {name: api.CreateKernel(program, name) for name in [*KERNELS, "mirror"]}
    if chosen.modern:
        source = Path(__file__).with_name("random_programs_3_0.cl").read_text()
        program = api.program(source, "-cl-std=CL3.0")
        kernels |= {name: api.CreateKernel(program, name) for name in MODERN_KERNELS}
    for seed in range(chosen.first, chosen.first + chosen.count):
        say("seed", seed)
        Program(api, kernels, seed, chosen.diet, chosen.bytes).run(chosen.steps)


if __name__ == "__main__":
    main()
