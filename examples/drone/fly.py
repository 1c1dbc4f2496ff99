"""Fly the drone as RV32 firmware under QEMU, against a real server, and draw what it found."""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from outboard.cli.demo import own_server

HERE = Path(__file__).resolve().parent
FRAME = (324, 244)
QEMU = "qemu-system-riscv32"
COLUMNS = 4

Line = dict[str, Any]
"""Numbers by name, and perhaps a last field `name` that is text."""


def make(target: str, folder: Path, token: str = "", **settings: object) -> Path:
    """Build one of the Makefile's targets in `folder`, and give the program."""
    assignments = [f"{name.upper()}={value}" for name, value in settings.items()]
    command = ["make", "-sC", HERE, target, f"BUILD={folder}", *assignments]
    subprocess.run(command, env=os.environ | {"OUTBOARD_TOKEN": token}, check=True)
    return folder / (target if target == "firmware" else f"{target}.drone")


def parse(line: str) -> Line:
    numbers, _, text = line.rstrip().partition(" name=")
    fields: Line = {name: int(value) for name, value in (w.split("=") for w in numbers.split())}
    return fields | {"name": text} if text else fields


@contextmanager
def server(home: Path, *link: str, programs: Path = HERE / "programs") -> Iterator[str]:
    """Gives a token for the firmware."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OUTBOARD_")}
    environment["OUTBOARD_HOME"] = str(home)
    command = [sys.executable, "-m", "outboard", "token", "drone"]
    token = subprocess.check_output(command, env=environment, text=True).strip()
    with own_server(environment, *link, "--programs", str(programs)):
        yield token


def emulate(firmware: Path, uart: socket.socket) -> Iterator[Line]:
    """Run firmware, whose UART takes the next call to `uart`. Gives the lines that it prints."""
    command = [
        *(QEMU, "-machine", "virt", "-bios", "none", "-display", "none", "-kernel", str(firmware)),
        *("-icount", "shift=0"),  # so that the firmware can count its instructions
        *("-chardev", f"socket,id=uart,fd={uart.fileno()},server=on,wait=on,nodelay=on"),
        *("-serial", "chardev:uart", "-chardev", "file,id=out,path=/dev/stdout"),
        *("-semihosting-config", "enable=on,chardev=out"),
    ]
    with tempfile.TemporaryFile("w+") as errors:
        qemu = subprocess.Popen(
            command,
            cwd=firmware.parent,
            pass_fds=[uart.fileno()],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
        with qemu:
            try:
                yield from map(parse, qemu.stdout)
                qemu.wait()
            finally:
                qemu.kill()
        errors.seek(0)
        if qemu.returncode:
            raise subprocess.CalledProcessError(qemu.returncode, QEMU, stderr=errors.read())


@contextmanager
def hosted(
    program: Path, token: str, status: int = 0, **settings: int
) -> Iterator[tuple[int, Iterator[Line]]]:
    """Run a `posix` or `sanitized` build. Gives the port that it listens on, and its lines."""
    command = [program, "port=0", *(f"{name}={value}" for name, value in settings.items())]
    environment = os.environ | {"OUTBOARD_TOKEN": token}
    with subprocess.Popen(
        command, cwd=program.parent, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            lines = map(parse, process.stdout)
            yield next(lines)["port"], lines
            if process.wait() != status:
                raise subprocess.CalledProcessError(process.returncode, program)
        finally:
            process.kill()


def serial_option(uart: socket.socket) -> tuple[str, str]:
    return "--serial", "socket://{}:{}".format(*uart.getsockname())


def run(folder: Path, programs: Path, **settings: object) -> list[Line]:
    """Build and run the firmware against a server of its own. Gives the lines about frames."""
    if not shutil.which(QEMU) or not shutil.which("riscv64-unknown-elf-gcc"):
        sys.exit("Install `qemu-system-misc` and `gcc-riscv64-unknown-elf` first.")
    lines = []
    with (
        socket.create_server(("127.0.0.1", 0)) as uart,
        server(folder / "server", *serial_option(uart), programs=programs) as token,
    ):
        try:
            for line in emulate(make("firmware", folder, token, **settings), uart):
                print(*(f"{name} {value}" for name, value in line.items()), sep=", ", flush=True)
                lines += [line] if "frame" in line else []
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error.cmd} ended with status {error.returncode}.\n{error.stderr or ''}")
    return lines


def sheet(pictures: Sequence[Image.Image], labels: Sequence[str]) -> Image.Image:
    width, height = (side + 4 for side in FRAME)
    rows = -(-len(pictures) // COLUMNS)
    page = Image.new("RGB", (min(len(pictures), COLUMNS) * width - 4, rows * height - 4))
    pen = ImageDraw.Draw(page)
    for index, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        x, y = index % COLUMNS * width, index // COLUMNS * height
        page.paste(picture, (x, y))
        pen.text((x + 6, y + 4), label, "white", font_size=16, stroke_width=2, stroke_fill="black")
    return page


def draw(frames: bytes, line: Line) -> Image.Image:
    width, height = FRAME
    picture = Image.frombytes("L", FRAME, frames[line["frame"] * width * height :]).convert("RGB")
    pen = ImageDraw.Draw(picture)
    if radius := line["radius"]:
        x, y, reach = line["x"], line["y"], radius * 1.8
        pen.ellipse((x - reach, y - reach, x + reach, y + reach), outline="lime", width=2)
        middle = width / 2, height / 2
        pen.line([middle, (middle[0] + line["right"], middle[1] + line["down"])], "orange", 3)
    pen.regular_polygon((width / 2, height / 2, 4), 4, 45, fill="orange")
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=8, choices=range(1, 201), metavar="1..200")
    parser.add_argument("--output", type=Path, default="drone.png")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lines = run(Path(folder), HERE / "programs", frames=chosen.frames)
        frames = Path(folder, "frames.grey").read_bytes()
    labels = ["{frame}: right {right}, down {down}".format_map(line) for line in lines]
    sheet([draw(frames, line) for line in lines], labels).save(chosen.output)
    print(f"Wrote {chosen.output}")


if __name__ == "__main__":
    main()
