"""The one platform and its one device, which stands for the whole pool."""

from typing import Any

from outboard.driver import description, host
from outboard.driver.objects.base import handles
from outboard.driver.pool import pool


class Device:
    def __init__(self) -> None:
        self.platform = 0
        self.handle = 0
        self.info: dict[str, Any] = {}
        self.formats: dict[tuple[int, int], list[tuple[int, int]]] = {}

    def join(self, platform: int) -> None:
        """The platform is the shim's. Every other handle begins as it does."""
        self.platform = platform
        (handles.dispatch,) = host.read_words(platform, 1)
        self.handle = handles.take()

    def start(self) -> None:
        """Starts the pool. The first description stands for as long as the program runs."""
        pool.start()
        if not self.info:
            self.formats = description.merge_formats(pool.descriptions)
            self.info = description.merge_info(pool.descriptions, pool.sole_server)


device = Device()
