"""`outboard demo`: a server, and an ordinary OpenCL program that uses it, both on this machine."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from outboard.config import settings
from outboard.config.say import UserError

_OUTBOARD = [sys.executable, "-P", "-m", "outboard"]
_PROGRAM = [sys.executable, "-P", str(Path(__file__).with_name("mandelbrot.py"))]
_BAR = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="NAME", help="the server's device")
    parser.add_argument("--output", type=Path, default="outboard-demo.png", metavar="F.png")


def run(arguments: argparse.Namespace) -> int:
    device, output = settings.load(device=arguments.device).device, arguments.output
    if output.suffix.lower() != ".png" or not os.access(output.absolute().parent, os.W_OK):
        raise UserError(f"cannot write {output}. Name a .png in a folder that you can write to.")
    with tempfile.TemporaryDirectory(prefix="outboard-demo-") as home:
        # A home of its own: the demo neither needs nor touches the user's tokens and pairings.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OUTBOARD_")}
        environment |= {"OUTBOARD_HOME": home, "OUTBOARD_WARM": "0"}
        token = _output_of([*_OUTBOARD, "token"], environment).strip()
        with own_server(environment, "--device", device) as (name, address):
            print(f"Server   {name}, on {address} over TLS", flush=True)
            print("Program  Mandelbrot in plain pyopencl, under `outboard run --policy remote`")
            sys.stdout.flush()
            environment["OUTBOARD_TOKEN"] = token
            command = [*_OUTBOARD, "run", "--policy", "remote", "--server", address, "--"]
            seconds = json.loads(_output_of([*command, *_PROGRAM, str(output)], environment))
    print("", *_where_the_time_went(seconds), "", f"Wrote {output}", sep="\n")
    return 0


@contextmanager
def own_server(environment: dict[str, str], *options: str) -> Iterator[tuple[str, str]]:
    """A server on a free port of loopback. Gives its device's name and its address."""
    command = [*_OUTBOARD, "serve", "--listen", "127.0.0.1:0", *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = "the demo's server did not start. Run `outboard doctor`."
            for line in server.stderr or ():
                if serving := re.search(r"serving (.*) on (\S+:\d+)", line):
                    yield serving[1].strip(), serving[2]
                    return
            raise UserError(line.strip().removeprefix("outboard: "))
        finally:
            server.terminate()


def _output_of(command: list[str], environment: dict[str, str]) -> str:
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        lines = result.stderr.splitlines() or [f"status {result.returncode}"]
        cause = next((line for line in lines if line.startswith("outboard: ")), lines[-1])
        raise UserError(f"the demo failed: {cause.removeprefix('outboard: ')}")
    return result.stdout


def _where_the_time_went(seconds: dict[str, float]) -> Iterator[str]:
    rows = {
        "loading the driver and connecting": seconds["start"],
        "compiling, on the server": seconds["build"],
        "the kernel, on the server": seconds["kernel"],
        "the rest of its first launch": max(seconds["launch"] - seconds["kernel"], 0),
        "reading the picture back": seconds["read"],
    }
    for label, spent in rows.items():
        bar = "#" * round(_BAR * spent / sum(rows.values()))
        yield f"  {label:34} {spent * 1000:7.1f} ms  {bar}".rstrip()
