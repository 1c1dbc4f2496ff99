"""The debug log that OUTBOARD_DEBUG asks for. It holds no secret and no byte of a buffer."""

import os
import time

from outboard.config.say import printable, say


def debugging() -> bool:
    return bool(os.environ.get("OUTBOARD_DEBUG"))


def debug(process: str, event: str) -> None:
    if debugging():
        now = time.time()
        moment = f"{time.strftime('%H:%M:%S', time.localtime(now))}.{int(now % 1 * 1000):03}"
        say(f"{moment} {process}[{os.getpid()}] {printable(event)}")
