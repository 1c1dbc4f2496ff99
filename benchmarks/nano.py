"""Nano: its least RAM, its speed on the `drone` link, its instructions, and modelled energy.

RAM and instructions come from RV32 firmware under QEMU. Times come from the POSIX port, through
the shaped link, against a real server.
"""

import multiprocessing
import os
import socket
import subprocess
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import median

from benchmarks.harness import parser, table
from emulator.profiles import PROFILES
from emulator.relay import ShapedLink
from examples.drone import fly
from outboard.config.address import Address

HERE = Path(__file__).resolve().parent
STEPS = HERE / "nano_steps.c"
STEP_COUNT = 300
DRONE = PROFILES["drone"]
FRAME_BYTES = fly.FRAME[0] * fly.FRAME[1]

# An ESP32 at 3.3 V and 160 MHz, taken to run one instruction a cycle; docs/nano.md has the source.
HERTZ = 160e6
COMPUTING_WATTS, SENDING_WATTS, LISTENING_WATTS = (3.3 * amps for amps in (0.044, 0.180, 0.100))

# The best that gcc does for the kernels: with the loops unrolled, each offset is a constant.
ONBOARD = "-O3 -Wno-unknown-pragmas --param max-completely-peeled-insns=100000"


class Bench:
    """One server, which dials both QEMU's UART and the shaped link."""

    def __init__(self, stack: ExitStack) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.uart = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.link = stack.enter_context(ShapedLink(Address("127.0.0.1", 0), DRONE))
        self.link.refusing = True
        links = *fly.serial_option(self.uart), "--cpx", str(self.link.address)
        stack.enter_context(fly.server(self.folder / "server", *links))

    def emulate(self, **settings: object) -> list[fly.Line]:
        return list(fly.emulate(fly.make("firmware", self.folder, **settings), self.uart))

    def time(
        self, program: Path, count: int, **settings: int
    ) -> tuple[list[fly.Line], float, float]:
        """Lines, bytes and round trips for `count` frames or steps, after two to warm up."""
        with fly.hosted(program, frames=count + 3, **settings) as (port, lines):
            self.link.target, self.link.refusing = Address("127.0.0.1", port), False
            next(lines), next(lines)
            before = self.link.traffic()
            timed = [next(lines) for _ in range(count)]
            traffic = self.link.since(before)
            list(lines)
        self.link.refusing = True
        return timed, (traffic.up + traffic.down) / count, traffic.round_trips / count

    @cache  # noqa: B019
    def frames(self, buffer: int, compress: int) -> tuple[float, float, float]:
        """Seconds, bytes and round trips for a frame."""
        program = fly.make("posix", self.folder)
        lines, size, trips = self.time(program, 12, buffer=buffer, compress=compress)
        return median(line["effort"] for line in lines) / 1e6, size, trips


def least(choices: range, works: Callable[[int], bool]) -> int:
    return choices[bisect_left(choices, True, key=works)]


def ram(bench: Bench) -> None:
    """Firmware whose stack outgrows its RAM traps, and one with too few objects gets an error."""
    expected = bench.emulate(frames=1, buffer=16, ram=4096)[0] | {"effort": 0}

    def works(**settings: int) -> bool:
        try:
            lines = bench.emulate(frames=1, buffer=16, **settings)
        except subprocess.CalledProcessError:
            return False
        return [line | {"effort": 0} for line in lines] == [expected]

    objects = least(range(4, 257, 4), lambda size: works(objects=size, ram=4096))
    total = least(range(512, 4097, 4), lambda size: works(objects=objects, ram=size))
    table(["least RAM, bytes", "of which objects", "of which the buffer"], [[total, objects, 16]])


def buffers(bench: Bench) -> None:
    def rows() -> Iterator[list[object]]:
        for size in (16, 64, 256, 1020):
            (raw, _, _), (coded, sent, trips) = (
                bench.frames(size, compress) for compress in (0, 1)
            )
            yield [size, 1 / raw, 1 / coded, raw / coded, sent, trips]

    head = ["buffer, bytes", "raw frames/s", "coded frames/s", "gain", "coded bytes", "round trips"]
    table(head, rows())
    allowed = 1 / (DRONE.round_trip + FRAME_BYTES / DRONE.up.rate)
    print(f"With no overhead at all, the link allows {allowed:.2f} raw frames a second.\n")


def photos(bench: Bench) -> None:
    """The coder on photographs, which scikit-learn ships, in place of the simulated camera."""
    from PIL import Image, ImageOps
    from sklearn.datasets import load_sample_image

    def rows() -> Iterator[list[object]]:
        raw, _, _ = bench.frames(1020, 0)
        flight = f"flight.c tracker.c {HERE / 'nano_photo.c'}"
        program = fly.make("posix", bench.folder, flight=flight)
        os.environ["PHOTO"] = str(bench.folder / "photo")
        for name in ("flower.jpg", "china.jpg"):
            grey = ImageOps.fit(Image.fromarray(load_sample_image(name)).convert("L"), fly.FRAME)
            Path(os.environ["PHOTO"]).write_bytes(grey.tobytes())
            lines, size, _ = bench.time(program, 8)
            coded = median(line["effort"] for line in lines) / 1e6
            yield [name, size, 1 / coded, raw / coded]

    table(["photograph", "coded bytes", "coded frames/s", "gain"], rows())


def step(bench: Bench) -> None:
    program = fly.make("posix", bench.folder, flight=STEPS)
    lines, size, trips = bench.time(program, STEP_COUNT, compress=0)
    spent = median(sum(line.values()) for line in lines) / 1e3
    computed = (DRONE.round_trip + size / DRONE.up.rate) * 1e3
    echo = _echo(round(size / 2)) * 1e3
    table(
        ["step, ms", "bytes", "round trips", "link, computed", "over it", "bare echo", "over it"],
        [
            [
                f"{spent:.2f}",
                size,
                trips,
                f"{computed:.2f}",
                spent - computed,
                f"{echo:.2f}",
                spent - echo,
            ]
        ],
    )


def _echo(size: int) -> float:
    """The shaped link's own time, between two other processes that do nothing else."""

    def answer(listener: socket.socket) -> None:
        peer, _ = listener.accept()
        for _ in range(STEP_COUNT):
            peer.sendall(peer.recv(size, socket.MSG_WAITALL))

    def ask(address: Address) -> None:
        times = []
        with socket.create_connection(address) as peer:
            for _ in range(STEP_COUNT):
                began = time.perf_counter()
                peer.sendall(bytes(size))
                peer.recv(size, socket.MSG_WAITALL)
                times.append(time.perf_counter() - began)
        result.value = median(times)

    forking = multiprocessing.get_context("fork")
    result = forking.Value("d")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        forking.Process(target=answer, args=[listener], daemon=True).start()
        with ShapedLink(Address(*listener.getsockname()), DRONE) as link:
            asker = forking.Process(target=ask, args=[link.address])
            asker.start()
            asker.join()
    return result.value


def calls(bench: Bench) -> None:
    last = bench.emulate(flight=STEPS, frames=3, compress=0, buffer=1020, ram=4096)[-1]
    table(["call, with 256 bytes", "RV32 instructions"], last.items())


def energy(bench: Bench) -> None:
    def instructions(**settings: object) -> tuple[int, fly.Line]:
        line = bench.emulate(frames=2, buffer=1020, ram=32768, **settings)[-1]
        return line.pop("effort"), line

    def rows() -> Iterator[list[object]]:
        flight = f"flight.c world.c {HERE / 'nano_onboard.c'}"
        count, found = instructions(flight=flight, tune=ONBOARD)
        yield [
            "on the microcontroller",
            count / 1e6,
            count / HERTZ * 1e3,
            _millijoules(count, 0, 0),
        ]
        for name, compress in (("nano, raw", 0), ("nano, coded", 1)):
            count, line = instructions(compress=compress)
            assert line == found
            seconds, size, _ = bench.frames(1020, compress)
            sending = size / DRONE.up.rate
            yield [
                name,
                count / 1e6,
                seconds * 1e3,
                _millijoules(count, sending, seconds - sending),
            ]

    table(["one frame", "million instructions", "ms", "modelled mJ"], rows())


def _millijoules(instructions: int, sending: float, listening: float) -> float:
    computing = instructions / HERTZ
    return 1e3 * (
        computing * COMPUTING_WATTS + sending * SENDING_WATTS + listening * LISTENING_WATTS
    )


PARTS = {part.__name__: part for part in (ram, buffers, photos, step, calls, energy)}

if __name__ == "__main__":
    chosen = parser(__doc__, PARTS).parse_args().parts
    with ExitStack() as stack:
        bench = Bench(stack)
        for name in chosen:
            PARTS[name](bench)
