"""Nano: its least RAM, its speed on the `drone` link, its instructions, and modelled energy.

RAM and instructions come from RV32 firmware under QEMU. Times come from the POSIX port, through
the shaped link, against a real server. The network sees each photograph of `real_data` in turn.
"""

import multiprocessing
import shutil
import socket
import subprocess
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import mean, median

from PIL import Image

from benchmarks import resnet
from benchmarks.harness import parser, table
from benchmarks.real_data import KINDS
from emulator.profiles import PROFILES
from emulator.relay import ShapedLink
from examples.drone import classify, fly, network
from outboard.config.address import Address

HERE = Path(__file__).resolve().parent
STEPS = HERE / "nano_steps.c"
STEP_COUNT = 300
WARM_UP = 5
"""Frames or steps before the timing starts: the first compiles, and the next queue behind it."""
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
        programs = shutil.copytree(fly.HERE / "programs", self.folder / "programs")
        network.write(programs)
        self.token = stack.enter_context(
            fly.server(self.folder / "home", *links, programs=programs)
        )
        self.photographs = {
            name: classify.as_frame(Image.fromarray(pixels))
            for name, (pixels,) in (KINDS["rgb"]() | KINDS["grey"]()).items()
        }
        classify.load_camera(self.folder, list(self.photographs.values()))

    def emulate(self, **settings: object) -> list[fly.Line]:
        return list(
            fly.emulate(fly.make("firmware", self.folder, self.token, **settings), self.uart)
        )

    def time(
        self, program: Path, count: int, **settings: int
    ) -> tuple[list[fly.Line], float, float]:
        """Lines, bytes and round trips for `count` frames or steps."""
        with fly.hosted(program, self.token, frames=count + 2 * WARM_UP, **settings) as (
            port,
            lines,
        ):
            self.link.target, self.link.refusing = Address("127.0.0.1", port), False
            for _ in range(WARM_UP):
                next(lines)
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

    @cache  # noqa: B019
    def survey(self, in_flight: int) -> tuple[float, float, float]:
        """Seconds, bytes and delay for a frame of the network, over two rounds of photographs."""
        program = fly.make("posix", self.folder, flight=classify.FLIGHT, in_flight=in_flight)
        lines, size, _ = self.time(program, 2 * len(self.photographs), buffer=512, timeout=60_000)
        effort, delay = (mean(line[name] for line in lines) / 1e6 for name in ("effort", "delay"))
        return effort, size, delay

    @cache  # noqa: B019
    def sightings(self) -> list[fly.Line]:
        return self.emulate(flight=classify.FLIGHT, frames=len(self.photographs))


def least(choices: range, works: Callable[[int], bool]) -> int:
    return choices[bisect_left(choices, True, key=works)]


def ram(bench: Bench) -> None:
    """Firmware whose stack outgrows its RAM traps, and one with too few objects gets an error."""

    def row(name: str, **example: object) -> list[object]:
        def results(**settings: int) -> list[fly.Line] | None:
            try:
                lines = bench.emulate(frames=1, **example, **settings)
            except subprocess.CalledProcessError:
                return None
            return [line | {"effort": 0, "delay": 0} for line in lines]

        expected = results()
        objects = least(range(4, 449, 4), lambda size: results(objects=size) == expected)
        total = least(range(512, 2049, 4), lambda n: results(objects=objects, ram=n) == expected)
        return [name, total, objects, example["buffer"]]

    rows = row("filter", buffer=16), row("network", buffer=512, flight=classify.FLIGHT)
    table(["example", "least RAM, bytes", "of which objects", "of which the buffer"], rows)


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


def answers(bench: Bench) -> None:
    """The firmware's top answer for each photograph, beside the reference's."""

    def rows() -> Iterator[list[object]]:
        for (name, frame), line in zip(bench.photographs.items(), bench.sightings(), strict=True):
            kind, share = resnet.best(frame)
            yield [name, line["name"], line["permille"], network.names()[kind], round(1000 * share)]

    table(["photograph", "firmware", "per mille", "reference", "per mille"], rows())


def rate(bench: Bench) -> None:
    """The network's frame rate, against a link that carried nothing but the coded frames."""
    program = fly.make("posix", bench.folder, flight=HERE / "nano_coded.c")
    with fly.hosted(program, "", frames=len(bench.photographs)) as (_, lines):
        sizes = [line["bytes"] for line in lines]
    allowed = DRONE.up.rate / mean(sizes)

    def rows() -> Iterator[list[object]]:
        for in_flight in (1, 2, 3):
            seconds, size, delay = bench.survey(in_flight)
            yield [
                in_flight,
                f"{1 / seconds:.2f}",
                f"{1 / seconds / allowed:.1%}",
                size,
                delay * 1e3,
            ]

    table(["in flight", "frames/s", "of what is allowed", "bytes a frame", "delay, ms"], rows())
    print(
        f"A coded frame has {mean(sizes):.0f} bytes on average, from {min(sizes)} to {max(sizes)}."
    )
    print(f"Those alone allow {allowed:.2f} frames a second.\n")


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

    def row(name: str, count: float, seconds: float = 0, size: float = 0) -> list[object]:
        sending = size / DRONE.up.rate
        energy = _millijoules(count, sending, seconds - sending)
        return [name, count / 1e6, (seconds or count / HERTZ) * 1e3, energy]

    def rows() -> Iterator[list[object]]:
        flight = f"flight.c world.c {HERE / 'nano_onboard.c'}"
        count, found = instructions(flight=flight, tune=ONBOARD)
        yield row("filter, on board", count)
        for name, compress in (("filter, raw", 0), ("filter, coded", 1)):
            count, line = instructions(compress=compress)
            assert line == found
            yield row(name, count, *bench.frames(1020, compress)[:2])
        # RV32IMC needs an instruction to multiply and one to add. Nothing else is counted.
        yield row("network, on board, at least", 2 * _products())
        count = mean(line["effort"] for line in bench.sightings())
        yield row("network, coded", count, *bench.survey(2)[:2])

    table(["one frame", "million instructions", "ms", "modelled mJ"], rows())


def _products() -> int:
    """A weight multiplies once for each pixel that its layer puts out. Each stage halves a side."""
    sides = {"conv1": 112, "fc": 1} | {f"layer{stage}": 112 >> stage for stage in range(1, 5)}
    layers = {name: each for name, each in network.weights().items() if each.ndim > 1}
    return sum(each.size * sides[name.partition(".")[0]] ** 2 for name, each in layers.items())


def _millijoules(instructions: float, sending: float, listening: float) -> float:
    computing = instructions / HERTZ
    return 1e3 * (
        computing * COMPUTING_WATTS + sending * SENDING_WATTS + listening * LISTENING_WATTS
    )


PARTS = {part.__name__: part for part in (ram, answers, rate, buffers, step, calls, energy)}

if __name__ == "__main__":
    chosen = parser(__doc__, PARTS).parse_args().parts
    with ExitStack() as stack:
        bench = Bench(stack)
        for name in chosen:
            PARTS[name](bench)
