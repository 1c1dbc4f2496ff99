"""Programs that choose their host code or their kernels from the device's answers.

    python tests/programs/choosing.py NAME...

Each prints what it computed. Each is right on any native device.
"""

import os
import sys
import time

import numpy as np
import psutil
import pyopencl as cl

FLAGS = cl.mem_flags
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
device, queue = context.devices[0], cl.CommandQueue(context)


def build(source):
    return cl.Program(context, source).build(cache_dir=False)


def upload(data):
    return cl.Buffer(context, FLAGS.COPY_HOST_PTR, hostbuf=data)


def download(buffer, dtype=np.int32):
    data = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, data, buffer)
    return data.tolist()


def stored(program, size=1, group=None):
    """What a program's one kernel leaves in a buffer of ints."""
    out = upload(np.zeros(size, np.int32))
    program.all_kernels()[0](queue, (size,), group, out)
    return download(out)


def identity():
    return (
        device.type,
        device.vendor_id,
        "cl_khr_fp64" in device.extensions,
    )


def precision():
    real = np.float64 if "cl_khr_fp64" in device.extensions else np.float32
    program = build("""
        #if defined(cl_khr_fp64)
        #define REAL double
        #else
        #define REAL float
        #endif
        kernel void treble(global REAL *x) { x[get_global_id(0)] *= 3; }""")
    x = upload(real([1, 2, 3]))
    program.treble(queue, (3,), None, x)
    return download(x, real)


def constants():
    """With no fp64, a compiler takes both constants for the same float."""
    source = "kernel void k(global int *out) { *out = 16777217.0 - 16777216.0; }"
    return stored(build(source)) == [int("cl_khr_fp64" in device.extensions)]


def zero_copy():
    data = np.int32([1, 2, 3])
    shared = device.host_unified_memory
    x = cl.Buffer(context, FLAGS.USE_HOST_PTR, hostbuf=data) if shared else upload(data)
    build("kernel void k(global int *x) { x[get_global_id(0)] *= 3; }").k(queue, (3,), None, x)
    queue.finish()
    return data.tolist() if shared else download(x)


def macros():
    """The names on which the host and the kernel disagree."""
    names = ["cl_khr_spir", "cl_khr_int64_base_atomics", "cl_khr_byte_addressable_store"]
    tests = "".join(f"#ifdef {name}\nout[{at}] = 1;\n#endif\n" for at, name in enumerate(names))
    seen = stored(build(f"kernel void k(global int *out) {{\n{tests}}}"), len(names))
    listed = device.extensions.split()
    return [name for name, defined in zip(names, seen, strict=True) if defined != (name in listed)]


def line_numbers():
    return stored(
        build("#ifdef cl_khr_spir\n#endif\nkernel void k(global int *o) { *o = __LINE__; }")
    )


WHICH = "#ifndef POCL_DEVICE_ADDRESS_BITS\n#define WHICH 1\n#else\n#define WHICH 2\n#endif\n"
"""Rusticl's compiler says 1, and PoCL's 2."""


def lockstep():
    """A GPU is given a sum with no barriers. Rusticl's eight lanes get it right, and PoCL not."""
    wait = "" if device.type & cl.device_type.GPU else "barrier(CLK_LOCAL_MEM_FENCE);"
    program = build(f"""
        kernel void k(global int *out) {{
            volatile local int sums[8];
            int i = get_local_id(0);
            sums[i] = i;
            for (int step = 4; step; step /= 2) {{
                {wait}
                int other = sums[i ^ step];
                {wait}
                sums[i] += other;
            }}
            out[get_global_id(0)] = sums[i];
        }}""")
    return set(stored(program, 1 << 12, (8,)))


def linked():
    """How many compilers had a hand in the results."""
    source = WHICH + "kernel void k(global int *out) { out[get_global_id(0)] = WHICH; }"
    program = cl.link_program(context, [cl.Program(context, source).compile()])
    return len(set(stored(program, 1 << 12)))


def two_programs():
    """How many compilers had a hand in two programs that must agree."""
    source = WHICH + "kernel void k(global int *out) { out[get_global_id(0)] = WHICH; }"
    return len({*stored(build(source), 1 << 12), *stored(build(source + " "), 1)})


def stop_the_server():
    server = psutil.Process(int(os.environ["SERVER"]))
    server.terminate()
    while server.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.02)
    return "stopped"


for name in sys.argv[1:]:
    print(globals()[name](), flush=True)
