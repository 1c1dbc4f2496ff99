"""Jobs for a test to disturb: `python surviving.py NAME [NUMBER]`.

Each prints `now` where the fault should fall, and waits for a line. Then it prints `right` if its
result is the one that any driver gives. OTHER_FORM, if a compiler defines it, changes the order of
a kernel's atomics.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.holdings import holdings

MIB = 1 << 20
SOURCE = """
kernel void advance(global uint *x) { size_t i = get_global_id(0); x[i] = 3 * x[i] + 1; }
kernel void mark(global uint *x) { x[get_global_id(0)] += 7; }
kernel void describe(global const uint *x, global uint *y) {
    y[get_global_id(0)] = 3 * x[get_global_id(0)];
}
kernel void compact(global const uint *x, global uint *count, global uint *list) {
    uint value = x[get_global_id(0) ^ OTHER_FORM];
    if (value % 4 == 0) list[atomic_inc(count)] = value;
}
"""
FORMS = """
kernel void grind(global uint *x, global uint *form) {
    uint value = x[get_global_id(0)];
#ifdef __OTHER_VENDOR__
    for (int n = 0; n < 4096; n++) value = (value << 1) + value + 1;
    *form = 1;
#else
    for (int n = 0; n < 4096; n++) value = 3 * value + 1;
    *form = 0;
#endif
    x[get_global_id(0)] = value;
}
"""

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)


def kernel(name, source="#ifndef OTHER_FORM\n#define OTHER_FORM 0\n#endif" + SOURCE):
    return cl.Kernel(cl.Program(context, source).build(cache_dir=False), name)


def upload(data):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.asarray(data, np.uint32))


def download(buffer, words=None):
    data = np.empty(buffer.size // 4 if words is None else words, np.uint32)
    cl.enqueue_copy(queue, data, buffer)
    return data


def fault():
    queue.finish()
    print("now", flush=True)
    input()


def ramp(words, start=0):
    return np.arange(start, start + words, dtype=np.uint32)


def simulation(mebibytes, interrupt=fault):
    """Its own memory stays small: it makes and checks its state in slabs."""
    advance, words = kernel("advance"), min(mebibytes, 8) * MIB // 4
    slabs = [upload(ramp(words, n)) for n in range(mebibytes * MIB // 4 // words)]
    for step in range(3):
        for slab in slabs:
            advance(queue, (words,), None, slab)
        if step == 1:
            interrupt()
    return all((download(s) == 27 * ramp(words, n) + 13).all() for n, s in enumerate(slabs))


def after_a_release():
    large = upload(ramp(64 * MIB))
    kernel("mark")(queue, (64,), None, large)
    queue.finish()
    large.release()
    return simulation(1)


def full_disk():
    """A limit on the size of files stands for the disk. It is lifted before the fault."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, limits[1]))

    def interrupt():
        queue.finish()
        while holdings("self").shared > 80 * MIB:  # Until the lineage has been given up.
            time.sleep(0.1)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        while holdings("self").disk < 120 * MIB:
            time.sleep(0.1)
        kernel("mark")(queue, (1,), None, upload([0]))  # This ends after the checkpoint.
        fault()

    return simulation(128, interrupt)


def two_runs():
    count, points, scores = upload([0]), upload(np.zeros(MIB)), upload(np.zeros(MIB))
    kernel("compact")(queue, (MIB,), (32,), upload(4 * ramp(MIB)), count, points)
    kernel("describe")(queue, (MIB,), (32,), points, scores)
    seen = download(scores)
    fault()
    return (3 * download(points) == seen).all()


def frames():
    compact, words, right = kernel("compact"), MIB // 4, True
    image, count, found = (upload(np.zeros(size)) for size in (words, 1, words))
    for number in range(8):
        pixels = np.random.default_rng(number).integers(1 << 32, size=words, dtype=np.uint32)
        cl.enqueue_copy(queue, image, pixels)
        cl.enqueue_fill_buffer(queue, count, np.uint32(0), 0, 4)
        compact(queue, (words,), (32,), image, count, found)
        used = download(found, download(count)[0])
        right &= np.array_equal(np.sort(used), np.sort(pixels[pixels % 4 == 0]))
        if number == 4:
            fault()
    return right


def loop():
    """It looks at each step's result, so the server is running ahead when the fault falls."""
    advance, state, expected, right = kernel("advance"), upload(ramp(1024)), ramp(1024), True
    for step in range(300):
        advance(queue, (1024,), None, state)
        expected = 3 * expected + 1
        right &= (download(state, 16) == expected[:16]).all()
        if step == 200:
            fault()
    return right and (download(state) == expected).all()


def two_forms():
    grind, state, form = kernel("grind", FORMS), upload(ramp(1 << 15)), upload([9])
    time.sleep(1)
    forms, expected = [], ramp(1 << 15)
    for step in range(4):
        grind(queue, (1 << 15,), None, state, form)
        for _ in range(4096):
            expected = 3 * expected + 1
        forms.append(int(download(form)[0]))
        got = download(state)
        if step == 1:
            fault()
    print(forms)
    return (got == expected).all()


def too_large(mebibytes, fault_after=-1):
    mark, large = kernel("mark"), cl.Buffer(context, 0, mebibytes * MIB)
    cl.enqueue_copy(queue, large, ramp(64))
    for step in range(5):
        mark(queue, (64,), None, large)
        got = download(large, 64)
        if step == fault_after:
            fault()
    return (got == ramp(64) + 35).all()


def released():
    mark, small = kernel("mark"), upload(ramp(64))
    for buffer in [upload(ramp(50 * MIB)) for _ in range(2)]:
        mark(queue, (64,), None, buffer)
        queue.finish()
        buffer.release()
    for _ in range(1000):
        mark(queue, (64,), None, small)
    fault()
    return (download(small) == ramp(64) + 7000).all()


if __name__ == "__main__":
    name, *numbers = sys.argv[1:]
    try:
        print("right" if globals()[name](*map(int, numbers)) else "wrong")
    except cl.Error as error:
        print("error", error.code)
