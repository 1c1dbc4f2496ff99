"""`outboard uninstall`: undo `outboard install`."""

import argparse

from outboard.cli.install import configure, needs_root
from outboard.driver import registration

__all__ = ["configure", "run"]


def run(arguments: argparse.Namespace) -> int:
    try:
        icd = registration.uninstall(arguments.vendors)
    except PermissionError as error:
        raise needs_root(error, "uninstall") from None
    print(f"Removed {icd}." if icd else "Outboard was not installed.")
    return 0
