"""This machine's devices. A session has one of them, so a client opens a session for each."""

import tempfile
from pathlib import Path

from outboard.config import limits, paths
from outboard.config.quotas import Quotas
from outboard.config.say import UserError, say
from outboard.protocol.messages import Description
from outboard.server.orphans import Orphans
from outboard.server.tenant import Tenant
from outboard.server.tokens import Grant
from outboard.server.workers import Worker, Workers, create_device_nodes
from outboard.transport.preloading import preload_codecs


class Devices:
    def __init__(self, name: str, quotas: Quotas = Quotas()) -> None:
        self._name = name
        self._quotas = quotas
        self._orphans = Orphans()
        self._workers = {0: self._source("--offer")}

    def start(self, grants: list[Grant]) -> dict[int, Description]:
        create_device_nodes(self._name)
        folders = [grant.folder for grant in sorted(grants, key=_last_used)]
        folders = folders[-limits.SPARE_WORKERS :]
        for folder in folders:
            self.warm(folder)
        preload_codecs()

        with tempfile.TemporaryDirectory(dir=paths.make_private(paths.cache())) as scratch:
            try:
                descriptions = self._try(folders[-1] if folders else Path(scratch))
            finally:
                self.dismiss(Path(scratch))
        for folder in folders:
            self.warm(folder)
        return descriptions

    def tenant(self, grant: Grant) -> Tenant:
        return Tenant(grant, self, self._quotas, self._orphans)

    def take(self, folder: Path, device: int) -> Worker:
        return self._workers[device].take(folder)

    def warm(self, folder: Path) -> None:
        for workers in self._workers.values():
            workers.warm(folder)

    def dismiss(self, folder: Path) -> None:
        for workers in self._workers.values():
            workers.dismiss(folder)

    def close(self) -> None:
        for workers in self._workers.values():
            workers.close()

    def _source(self, *options: str) -> Workers:
        return Workers(self._name, self._quotas.memory_bytes, *options)

    def _try(self, folder: Path) -> dict[int, Description]:
        """The best device's worker knows what others there are. Each is tried by its own."""
        descriptions = {0: self._workers[0].describe(folder)}
        others = descriptions[0].others
        self._workers |= {index: self._source("--index", str(index)) for index in others}
        self.warm(folder)
        for index in others:
            try:
                descriptions[index] = self._workers[index].describe(folder)
            except UserError as error:
                say(f"leaving out device {index}: {error}")
                self._workers.pop(index).close()
        if broken := [str(index) for index in others if index not in descriptions]:
            self._workers[0].close()
            self._workers[0] = self._source("--offer", *broken)
            descriptions[0] = self._workers[0].describe(folder)
        return descriptions


def _last_used(grant: Grant) -> float:
    try:
        return grant.folder.stat().st_mtime
    except OSError:
        return grant.created
