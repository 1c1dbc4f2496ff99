"""`outboard install`: register the driver for programs that `outboard run` does not start."""

import argparse
import shlex
import sys
from pathlib import Path

from outboard.config.say import UserError
from outboard.driver import registration


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--vendors", type=Path, metavar="FOLDER", help="the loader's folder of .icd files"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        icd = registration.install(arguments.vendors)
    except PermissionError as error:
        raise needs_root(error, "install") from None
    print(f"Wrote {icd}. OpenCL programs now list Outboard beside the other platforms.")
    return 0


def needs_root(error: PermissionError, command: str) -> UserError:
    # sudo has a search path of its own, which leaves out a virtual environment.
    again = f"sudo {shlex.quote(sys.executable)} -m outboard {command}"
    return UserError(f"cannot change {Path(error.filename).parent}. Run `{again}`.")
