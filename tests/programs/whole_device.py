"""Uses what only some devices have, and prints all that it sees.

python tests/programs/whole_device.py MODULE.spv NAME...
"""

import ctypes
import random
import struct
import sys
import zlib
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

from outboard.cl import constants as c
from outboard.cl import extensions
from outboard.cl.errors import CLError
from tests.driver.opencl import ADD, OpenCL, words

api = OpenCL()
MODULE = Path(sys.argv[1]).read_bytes()
MODERN = "-cl-std=CL3.0"


def attempt(call, *arguments):
    try:
        return call(*arguments)
    except CLError as error:
        return str(error)


def stored(program, name, size, group=None):
    kernel, out = api.CreateKernel(program, name), api.buffer([0] * max(4, np.prod(size)))
    api.set(kernel, out)
    api.EnqueueNDRangeKernel(api.queue, kernel, len(size), None, size, group)
    return api.read(out)


def from_il(module=MODULE):
    return api.CreateProgramWithIL(api.context, module, len(module))


def built(program):
    api.BuildProgram(program, [], None, None, None)
    return program


def sub_groups():
    source = """kernel void k(global int *out) {
        int place = 1000 * get_num_sub_groups() + sub_group_scan_inclusive_add(1);
        out[get_global_linear_id()] = place; }"""
    program = api.program(source, MODERN)
    kernel = api.CreateKernel(program, "k")

    def ask(query, *sizes):
        given = struct.pack(f"{len(sizes)}N", *sizes) or 0
        return api.number("KernelSubGroup", kernel, api.device, query, given)

    for group in ([7], [48], [33, 2], [2, 9], [6, 2, 3]):
        yield ask(c.KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, *group)
        yield ask(c.KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE, *group)
        yield stored(program, "k", group, group)
    yield ask(c.KERNEL_MAX_NUM_SUB_GROUPS), ask(c.KERNEL_COMPILE_NUM_SUB_GROUPS)
    yield attempt(ask, c.KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE), attempt(ask, 0, 1)
    for count in (1, 3, 10**6):
        group, given = words(9, 9), words(count)
        handles = ctypes.c_void_p(kernel), ctypes.c_void_p(api.device)
        query, size = c.KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT, ctypes.c_size_t
        api.library.clGetKernelSubGroupInfo(*handles, query, size(8), given, size(16), group, None)
        yield list(group)


def language():
    source = """
        global int launches;
        void put(int *anywhere, int value) { *anywhere = value; }
        kernel void count(global int *out) { put(out, ++launches); }
        kernel void k(global int *out) { put(out + get_global_id(0), work_group_reduce_add(1)); }"""
    program = api.program(source, MODERN)
    yield stored(program, "k", [10], [4])
    yield [stored(program, "count", [1])[0] for _ in range(3)]
    yield api.number(
        "ProgramBuild", program, api.device, c.PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE
    )
    for options in ("", f"{MODERN} -cl-uniform-work-group-size"):
        yield attempt(
            stored, api.program("kernel void k(global int *a) {}", options), "k", [10], [4]
        )


def images_over_buffers():
    source = """kernel void k(write_only image2d_t out, read_only image2d_t in) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagei(out, at, 2 * read_imagei(in, at)); }"""
    kernel, form = api.CreateKernel(api.program(source), "k"), np.uint32([c.R, c.SIGNED_INT32])
    width, height = 100, 128

    def over(buffer, pitch):
        shape = words(c.MEM_OBJECT_IMAGE2D, width, height, 0, 0, 4 * pitch, 0, 0, buffer)
        return api.CreateImage(api.context, 0, form, shape, None)

    pixels, results = api.buffer(range(128 * height)), api.buffer([-1] * 192 * height)
    out = over(results, 192)
    api.set(kernel, out, over(pixels, 128))
    for fill in range(3):
        api.EnqueueFillBuffer(api.queue, pixels, np.int32([fill]), 4, 4 * 128 * 100, 4 * 128)
        api.EnqueueNDRangeKernel(api.queue, kernel, 2, None, [width, height], [20, 4])
        yield zlib.crc32(np.int32(api.read(results)))
    corner = np.zeros(4, np.int32)
    api.EnqueueReadImage(api.queue, out, True, (98, 126, 0), (2, 2, 1), 0, 0, corner)
    yield corner, api.number("Image", out, c.IMAGE_ROW_PITCH)
    yield isinstance(attempt(over, pixels, 192), str)


def repetition():
    """A worker makes further kernel objects for a step that repeats."""
    kernel, sums = api.CreateKernel(api.program(ADD), "add"), api.buffer([0])
    for _ in range(6):
        for amount in (1, 10):
            api.set(kernel, sums, np.int32(amount))
            api.launch(kernel, 1)
        yield api.read(sums)


def identity():
    for query in (c.DEVICE_NAME, c.DEVICE_VENDOR, c.DEVICE_VENDOR_ID, c.DEVICE_IL_VERSION):
        yield api.GetDeviceInfo(api.device, query).rstrip(b" \0")
    yield api.GetPlatformInfo(api.platform, c.PLATFORM_VENDOR)
    for name in ("cl_khr_device_uuid", "cl_intel_device_attribute_query", "cl_ext_float_atomics"):
        yield name.encode() in api.GetDeviceInfo(api.device, c.DEVICE_EXTENSIONS)
        yield [attempt(api.GetDeviceInfo, api.device, code) for code in extensions.queries(name)]


def constants():
    program = from_il()
    yield api.GetProgramInfo(program, c.PROGRAM_IL) == MODULE
    yield stored(built(from_il()), "constants", [1])
    for number, value in {
        1: np.uint8(1),
        2: np.int8(-2),
        3: np.int32(30),
        4: np.int64(40 << 32),
    }.items():
        api.SetProgramSpecializationConstant(program, number, value.tobytes())
    yield attempt(api.SetProgramSpecializationConstant, program, 5, b"four")
    yield attempt(api.SetProgramSpecializationConstant, program, 3, b"x")
    yield attempt(api.SetProgramSpecializationConstant, api.source(ADD), 3, b"four")
    built(program)
    binary = ctypes.create_string_buffer(api.number("Program", program, c.PROGRAM_BINARY_SIZES))
    place, handle = words(ctypes.addressof(binary)), ctypes.c_void_p(program)
    api.library.clGetProgramInfo(handle, c.PROGRAM_BINARIES, ctypes.c_size_t(8), place, None)
    again = api.CreateProgramWithBinary(api.context, [api.device], words(len(binary)), place, None)
    yield stored(program, "constants", [1]), stored(built(again), "constants", [1])


def parameters():
    program = built(from_il())
    kernel, out = api.CreateKernel(program, "kinds"), api.buffer([0])
    form, shape = np.uint32([c.RGBA, c.SIGNED_INT32]), words(c.MEM_OBJECT_IMAGE2D, 1, 1, *[0] * 6)
    image = api.CreateImage(
        api.context, c.MEM_COPY_HOST_PTR, form, shape, np.int32([0, 50000, 0, 0])
    )
    sampler = api.CreateSampler(api.context, False, c.ADDRESS_NONE, c.FILTER_NEAREST)
    values = [np.int16(20), np.int32([0, 0, 300, 0]), np.int32([0, 0, 4000])]
    handles = [struct.pack("P", each) for each in (out, api.buffer([1]), image, sampler)]
    for index, value in enumerate([*handles[:2], 4, *(v.tobytes() for v in values), *handles[2:]]):
        api.SetKernelArg(kernel, index, value)
    yield attempt(api.SetKernelArg, kernel, 3, b"four")
    api.launch(kernel, 1)
    yield api.read(out)
    yield stored(program, "speak", [1])


def interruption():
    """Results of SPIR-V and of sub-groups that only the member holds, across a line of input."""
    source = "kernel void k(global int *a) { a[get_global_id(0)] = sub_group_reduce_add(1); }"
    programs = {"k": api.program(source, MODERN), "constants": built(from_il())}
    outs = [api.buffer([0] * (1 << 20)) for _ in programs]
    for (name, program), out in zip(programs.items(), outs, strict=True):
        api.set(kernel := api.CreateKernel(program, name), out)
        api.EnqueueNDRangeKernel(api.queue, kernel, 1, None, [64], [64])
    api.Finish(api.queue)
    yield "now"
    sys.stdin.readline()
    yield [attempt(lambda out=out: api.read(out)[:4]) for out in outs]


def damage():
    """Counts how damaged modules end, while a buffer that only the member holds must survive."""
    kernel, kept = api.CreateKernel(api.program(ADD), "add"), api.buffer([1] * 4096)
    api.set(kernel, kept, np.int32(1))
    api.launch(kernel, 4096)
    chance = random.Random(0)
    yield {attempt(from_il, each) for each in (b"spirv", MODULE[:18], MODULE[:-4], MODULE[4:])}
    endings = set()
    for _ in range(int(sys.argv[-1])):
        module = np.frombuffer(MODULE, np.uint32).copy()
        module[chance.randrange(5, len(module))] = chance.getrandbits(chance.choice([6, 18, 32]))
        ending = attempt(lambda module=module: built(from_il(module.tobytes())))
        endings.add(ending if isinstance(ending, str) else "built")
    yield sorted(endings)
    yield set(api.read(kept))


for name in filter(str.isidentifier, sys.argv[2:]):
    for seen in globals()[name]():
        print(name, seen, flush=True)
