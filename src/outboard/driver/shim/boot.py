"""The first Python that the shim runs. Its text is built in, as Outboard may not be on the path.

It may find itself in any version of Python 3.
"""

import sys


def boot(
    platform: int, table: bytes, embedded: int, version: bytes, paths: bytes, origin: bytes
) -> object:
    """What `attach` returns, or None having said why."""
    if version.decode() == ".".join(map(str, sys.version_info[:2])):
        folders = paths.decode(sys.getfilesystemencoding(), "surrogateescape").split(":")
        sys.path += [folder for folder in folders if folder not in sys.path]
    try:
        from outboard.driver import headstart

        headstart.begin()
        from outboard.driver.attach import attach

        return attach(platform, table.decode(), bool(embedded))
    except Exception as error:
        mend = f"{sys.executable} -m pip install --force-reinstall {origin.decode()}"
        print(f"outboard: cannot load in this Python ({error}). Run `{mend}`.", file=sys.stderr)
        return None
