"""The first Python that the shim runs. Its text is built in, as Outboard may not be on the path."""

import os
import resource
import sys


def boot(
    platform: int, protocol: int, embedded: int, executable: bytes, paths: bytes, name: bytes
) -> object:
    """What `attach` returns, or None if the driver had better live in a host."""
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return None  # It covers shared memory, and a host may be able to raise it.
    before = list(sys.path)
    sys.path += [folder for folder in os.fsdecode(paths).split(":") if folder not in before]
    try:
        from outboard.driver import prespawn
        from outboard.transport import files, spawn

        if not files.make_room():
            raise OSError
        spawn.python = os.fsdecode(executable)  # The program may not be `python` itself.
        prespawn.begin()
        try:
            from outboard.driver.attach import attach

            return attach(platform, protocol, bool(embedded), name.decode())
        except Exception:
            prespawn.abandon()
            raise
    except Exception:  # Such as from the program's own versions of Outboard's packages.
        sys.path[:] = before
        return None
