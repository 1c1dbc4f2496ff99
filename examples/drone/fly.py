"""Fly the drone as RV32 firmware under QEMU, against a real server, and draw what it found."""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageDraw

from outboard.cli.demo import own_server

HERE = Path(__file__).resolve().parent
FRAME = (324, 244)
QEMU = "qemu-system-riscv32"
COLUMNS = 4

Line = dict[str, int]


def make(target: str, folder: Path, **settings: object) -> Path:
    """Build one of the Makefile's targets in `folder`, and give the program."""
    assignments = [f"{name.upper()}={value}" for name, value in settings.items()]
    subprocess.run(["make", "-sC", HERE, target, f"BUILD={folder}", *assignments], check=True)
    return folder / (target if target == "firmware" else f"{target}.drone")


def parse(line: str) -> Line:
    return {name: int(value) for name, value in (word.split("=") for word in line.split())}


@contextmanager
def server(home: Path, *link: str, programs: Path = HERE / "programs") -> Iterator[None]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OUTBOARD_")}
    with own_server(environment | {"OUTBOARD_HOME": str(home)}, *link, "--programs", str(programs)):
        yield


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
def hosted(program: Path, status: int = 0, **settings: int) -> Iterator[tuple[int, Iterator[Line]]]:
    """Run a `posix` or `sanitized` build. Gives the port that it listens on, and its lines."""
    command = [program, "port=0", *(f"{name}={value}" for name, value in settings.items())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = map(parse, process.stdout)
            yield next(lines)["port"], lines
            if process.wait() != status:
                raise subprocess.CalledProcessError(process.returncode, program)
        finally:
            process.kill()


def serial_option(uart: socket.socket) -> tuple[str, str]:
    return "--serial", "socket://{}:{}".format(*uart.getsockname())


def draw(frames: bytes, lines: list[Line]) -> Image.Image:
    width, height = FRAME
    rows = -(-len(lines) // COLUMNS)
    sheet = Image.new("RGB", (min(len(lines), COLUMNS) * (width + 4) - 4, rows * (height + 4) - 4))
    for index, line in enumerate(lines):
        picture = Image.frombytes("L", FRAME, frames[index * width * height :]).convert("RGB")
        pen = ImageDraw.Draw(picture)
        if radius := line["radius"]:
            x, y, reach = line["x"], line["y"], radius * 1.8
            pen.ellipse((x - reach, y - reach, x + reach, y + reach), outline="lime", width=2)
            middle = width / 2, height / 2
            pen.line([middle, (middle[0] + line["right"], middle[1] + line["down"])], "orange", 3)
        pen.regular_polygon((width / 2, height / 2, 4), 4, 45, fill="orange")
        label = f"{index}: right {line['right']}, down {line['down']}"
        pen.text((6, 4), label, "white", font_size=14, stroke_width=2, stroke_fill="black")
        sheet.paste(picture, (index % COLUMNS * (width + 4), index // COLUMNS * (height + 4)))
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=8, choices=range(1, 201), metavar="1..200")
    parser.add_argument("--output", type=Path, default="drone.png")
    chosen = parser.parse_args()
    if not shutil.which(QEMU) or not shutil.which("riscv64-unknown-elf-gcc"):
        sys.exit("Install `qemu-system-misc` and `gcc-riscv64-unknown-elf` first.")
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as uart:
        folder, lines = Path(name), []
        firmware = make("firmware", folder, frames=chosen.frames)
        with server(folder / "server", *serial_option(uart)):
            try:
                for line in emulate(firmware, uart):
                    print(*(f"{name} {value}" for name, value in line.items()), sep=", ")
                    lines += [line] if "frame" in line else []
            except subprocess.CalledProcessError as error:
                sys.exit(f"The firmware ended with status {error.returncode}.\n{error.stderr}")
        draw((folder / "frames.grey").read_bytes(), lines).save(chosen.output)
    print(f"Wrote {chosen.output}")


if __name__ == "__main__":
    main()
