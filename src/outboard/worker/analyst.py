"""The analyst's process: it reads kernels where a crash or a hang harms no program."""

import faulthandler
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from outboard.config.limits import ANALYSIS_SECONDS, MESSAGE_BYTES
from outboard.kernels.analyst import Analyst
from outboard.protocol.analysis import Analysed, Answer, Question, decode_questions
from outboard.protocol.frames import Frame
from outboard.protocol.messages import encode
from outboard.transport.spawn import inherited_channel


def main(arguments: Sequence[str]) -> None:
    os.nice(5)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.setrecursionlimit(20_000)
    channel, analyst = inherited_channel(), Analyst()
    with suppress(EOFError, ConnectionError):
        while True:
            for frame in channel.receive(wait=True):
                for question in decode_questions(frame.body):
                    if (answer := answer_in_time(analyst, question, ANALYSIS_SECONDS)) is None:
                        continue
                    body = encode([answer])
                    if len(body) > MESSAGE_BYTES:
                        body = encode([analyst.give_up(question, "the answer is too large")])
                    channel.socket.sendall(Frame(body).pack())
                    if isinstance(answer, Analysed) and answer.kernels:
                        preload()


def preload() -> None:
    """Load what proofs need, while the program is still setting up its first launch."""
    for name in ("outboard.kernels.proof", "islpy"):
        import_module(name)


def answer_in_time(analyst: Analyst, question: Question, seconds: float) -> Answer | None:
    late = False

    def interrupt(*_: object) -> None:
        nonlocal late
        late = True
        raise TimeoutError

    signal.signal(signal.SIGALRM, interrupt)
    with open(os.devnull, "w") as nowhere:
        # No signal interrupts libclang itself. The driver survives the end of this process.
        faulthandler.dump_traceback_later(seconds + 1, exit=True, file=nowhere)
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)
                answer = analyst.answer(question)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except Exception as error:
            answer = analyst.give_up(question, f"the analysis failed: {error!r}")
        faulthandler.cancel_dump_traceback_later()
    # libclang's callbacks swallow exceptions, so an interrupted answer may rest on half a tree.
    return (
        analyst.give_up(question, f"the analysis took more than {seconds:g} s") if late else answer
    )
