"""The analyst's process: it reads kernels where a crash or a hang harms no program."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import FrameType

from blake3 import blake3

from outboard import kernels
from outboard.config import paths, store
from outboard.config.limits import ANALYSIS_SECONDS, KIB, MESSAGE_BYTES, MIB
from outboard.kernels.analyst import Analyst
from outboard.protocol import analysis, messages
from outboard.protocol.analysis import Analysed, Answer, Question, decode_questions
from outboard.protocol.frames import Frame
from outboard.protocol.messages import encode
from outboard.transport import telemetry
from outboard.transport.channel import Channel
from outboard.transport.spawn import inherited_channel

_STORED_BYTES = 64 * MIB
_BLOCK_BYTES = 4096
"""What even the smallest file takes on disk."""
_CHECK_BYTES = 32


def main(arguments: Sequence[str]) -> None:
    serve(inherited_channel())


def serve(channel: Channel) -> None:
    os.nice(5)
    telemetry.tell_processor_time()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.setrecursionlimit(20_000)
    stored = StoredSummaries(paths.cache() / "summaries")
    analyst = Analyst(stored.get)
    with suppress(EOFError, ConnectionError):
        while True:
            for frame in channel.receive(wait=True):
                for question in decode_questions(frame.body):
                    if (answer := answer_in_time(analyst, question, ANALYSIS_SECONDS)) is None:
                        continue
                    body = encode([answer])
                    if len(body) > MESSAGE_BYTES - KIB:  # A server wraps it in a reply.
                        body = encode([analyst.give_up(question, "the answer is too large")])
                    # Before the answer: a program that has already ended still gains next time.
                    while analyst.learned:
                        stored.put(*analyst.learned.popitem())
                    channel.socket.sendall(Frame(body).pack())
                    if isinstance(answer, Analysed) and answer.kernels:
                        preload()


def preload() -> None:
    """Load what proofs need, while the program is still setting up its first launch."""
    import_module("outboard.kernels.proof")


def answer_in_time(analyst: Analyst, question: Question, seconds: float) -> Answer | None:
    """`seconds` are of this process's processor time, so a busy machine gets the same answers."""

    def interrupt(_: int, frame: FrameType | None) -> None:
        # libclang's callbacks would swallow the exception, and leave half a tree.
        if frame and frame.f_globals.get("__name__", "").startswith(kernels.__name__):
            raise TimeoutError

    signal.signal(signal.SIGPROF, interrupt)
    # Nothing interrupts libclang itself. This timer ends the process, and the driver survives that.
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds + 1)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.01)
    try:
        return analyst.answer(question)
    except TimeoutError:
        reason = f"the analysis took more than {seconds:g} s"
    except Exception as error:
        reason = f"the analysis failed: {error!r}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return analyst.give_up(question, reason)


class StoredSummaries:
    """What analysts learned in earlier runs, one file to a key.

    Each file begins with a hash of its key, its content and the analyst's own code. So one that is
    damaged, or that another version wrote, counts as missing. Those used longest ago are removed.
    """

    def __init__(self, folder: Path, limit: int = _STORED_BYTES) -> None:
        self._folder, self._limit = folder, limit
        self._version = _version()
        self._room = 0
        """How much may be written before the folder is measured again."""

    def get(self, key: str) -> bytes | None:
        try:
            held = (self._folder / key).read_bytes()
        except OSError:
            return None
        if held[:_CHECK_BYTES] != self._check(key, held[_CHECK_BYTES:]):
            return None
        with suppress(OSError):
            os.utime(self._folder / key)
        return held[_CHECK_BYTES:]

    def put(self, key: str, content: bytes) -> None:
        with suppress(OSError):  # A cache that cannot be written is only slower.
            store.replace(self._folder / key, self._check(key, content) + content)
            self._room -= len(content) + _BLOCK_BYTES
            if self._room < 0:
                self._prune()

    def _check(self, key: str, content: bytes) -> bytes:
        return blake3(key.encode() + content, key=self._version).digest(_CHECK_BYTES)

    def _prune(self) -> None:
        self._room = self._limit // 8
        files = [(entry.stat(), entry.path) for entry in os.scandir(self._folder)]
        total = self._room
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            total += status.st_size + _BLOCK_BYTES
            if total > self._limit:
                os.unlink(path)


def _version() -> bytes:
    """A hash of the code that makes and reads summaries, libclang's bindings included."""
    clang = find_spec("clang.cindex") if find_spec("clang") else None
    others = (analysis.__file__, messages.__file__, clang.origin if clang else None)
    files = sorted(Path(kernels.__file__).parent.glob("*.py")) + [Path(o) for o in others if o]
    return blake3(b"".join(file.read_bytes() for file in files)).digest()
