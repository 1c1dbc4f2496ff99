"""The one platform and its one device, which stands for the whole pool."""

import contextlib
import os
from typing import Any

from msgspec.structs import replace

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.config.say import say
from outboard.driver import description, host, promises
from outboard.driver.faults import error_code
from outboard.driver.objects import event
from outboard.driver.objects.base import handles
from outboard.driver.objects.context import contexts
from outboard.driver.pool import pool
from outboard.protocol.messages import Signature
from outboard.work.promise import Promise


class Device:
    def __init__(self) -> None:
        self.platform = 0
        self.handle = 0
        self.info: dict[str, Any] = {}
        self.formats: dict[tuple[int, int], list[tuple[int, int]]] = {}
        self.promise = Promise()
        self._type = 0
        self._refused = 0
        """The types that the program has asked for in vain."""
        self._found = False

    def join(self, platform: int) -> None:
        """The platform and the device are the shim's. Every other handle begins as they do."""
        self.platform = platform
        (handles.dispatch,) = host.read_words(platform, 1)
        self.handle = platform + host.WORD.size

    def start(self) -> None:
        """Starts the pool. The first description stands for as long as the program runs."""
        pool.start(_fail)
        if not self.info:
            self.formats = description.merge_formats(pool.descriptions + pool.absent)
            self.info = pool.shown = description.merge_info(
                pool.descriptions, pool.sole_server, self._known_type(), pool.absent
            )
            self.promise = pool.engine.builds.promise = promises.promise(
                self.info,
                pool.descriptions,
                pool.absent,
                pool.servers,
                len(pool.engine.members) == 1,
            )
            self._type = self.info["TYPE"]

    def platform_answer(self, name: str, own: str) -> str:
        """Programs choose by the platform's vendor and version too, so they follow the device's."""
        if not self.info and pool.sole_server:
            known = pool.remembered()
            if all(known):
                members = list(filter(None, known))
                return str(description.merge_info(members, True, self._known_type())[name])
            if _under_run():
                with contextlib.suppress(CLError):
                    self.start()
        return str(self.info.get(name, own))

    def presented(self, signature: Signature) -> Signature:
        """Any member may have answered a build, but programs read a warp's size off a kernel."""
        if all(map(self.promise.is_shown_kind, pool.descriptions)):
            return signature
        return replace(signature, group_multiple=self.info["PREFERRED_WORK_GROUP_SIZE_MULTIPLE"])

    def is_among(self, types: int, *, counting: bool) -> bool:
        """Whether a program that asks for these types finds the device."""
        if not pool.exists():
            return False
        found = bool(types & cl.DEVICE_TYPE_DEFAULT) or self._has_type(types, counting)
        self._found |= found
        self._refused |= 0 if found else types
        return found

    def _has_type(self, types: int, counting: bool) -> bool:
        if not self._known_type():
            # Where Outboard is installed beside other drivers, the loader counts each type's
            # devices as every OpenCL program starts. That must not wait for a server.
            if counting and not _under_run():
                return True
            try:
                self.start()
            except CLError:
                return False
        return bool(types & self._type)

    def _known_type(self) -> int:
        """The type, if it can be told without asking a member. Once told, it stands."""
        self._type = self._type or description.TYPES.get(pool.chosen_type, 0)
        if not self._type and not pool.descriptions and all(known := pool.remembered()):
            self._type = description.merge_type(filter(None, known))
        return self._type

    def close(self) -> None:
        """Only at exit is it known that the program will not ask for another type."""
        wanted = [name for name, bit in description.TYPES.items() if bit & self._refused]
        if wanted and self._type and not self._found:
            (actual,) = (name for name, bit in description.TYPES.items() if bit == self._type)
            say(
                f"this program asked only for a device of type {wanted[0]}, and the pool's type is "
                f"{actual}. To show it as one anyway, run with `--type {wanted[0]}`."
            )
        self._refused = 0


def _fail(error: Exception) -> Exception:
    """With no context yet the program loses nothing, and may go on with a host."""
    event.abort_all()
    return CLError(error_code(error)) if contexts else error


def _under_run() -> bool:
    """Whether Outboard is the program's only platform, so that it is bound to use it."""
    return "OUTBOARD_PYTHON" in os.environ


device = Device()
