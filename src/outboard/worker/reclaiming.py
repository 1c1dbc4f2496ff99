"""Asking the server for memory that sessions with silent clients hold on the same device.

The question is a frame with a room, which no reply has. The answer is a signal, since an answer on
the channel would wait behind commands.
"""

import signal
import socket

from outboard.protocol.frames import Frame
from outboard.protocol.messages import encode
from outboard.transport.channel import Channel

FREED, NONE_FREED = signal.SIGUSR1, signal.SIGUSR2

_ANSWERS = {FREED, NONE_FREED}
_PATIENCE_SECONDS = 10.0


def prepare() -> None:
    """In a server's worker, before any thread starts: keep the answers for `ask`."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _ANSWERS)


def ask(channel: Channel) -> bool:
    """Whether memory was freed, so that an allocation is worth another try."""
    if FREED not in signal.pthread_sigmask(signal.SIG_BLOCK, ()):
        return False  # A local worker has no server.
    channel.socket.sendall(Frame(encode([]), room=1).pack(), socket.MSG_NOSIGNAL)
    answer = signal.sigtimedwait(_ANSWERS, _PATIENCE_SECONDS)
    return answer is not None and answer.si_signo == FREED
