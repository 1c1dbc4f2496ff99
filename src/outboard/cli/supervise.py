"""Staying beside a command, while it and its caller can hardly tell that from an exec.

The command keeps the caller's process group, so the terminal and the shell signal it directly.
A signal that was sent to this process alone is passed on. Only a third member of the group can
tell those two cases apart: the witness.
"""

import contextlib
import os
import resource
import signal
from collections.abc import Callable
from typing import NoReturn

_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_PASSED_ON = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


class Supervised:
    def __init__(self, become: Callable[[], int], keep: int) -> None:
        """`become` execs the command. This process keeps only standard error and `keep` open."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._command = os.fork()
        if not self._command:
            signal.signal(signal.SIGCHLD, on_child)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os._exit(become())
        _let_go(keep)
        self._witness = _Witness(self._command)

    def wait(self) -> int:
        """The command's exit status, or minus the signal that ended it."""
        while True:
            number = signal.sigwait(_PASSED_ON)
            if number != signal.SIGCHLD:
                if not self._witness.saw(number):
                    with contextlib.suppress(PermissionError):  # It has changed its user.
                        os.kill(self._command, number)
                continue
            changed, status = os.waitpid(self._command, os.WNOHANG | os.WUNTRACED)
            if changed and not os.WIFSTOPPED(status):
                self._witness.dismiss()
                return os.waitstatus_to_exitcode(status)
            if changed and os.WSTOPSIG(status) in _STOPS:
                _suffer(os.WSTOPSIG(status))  # The shell is waiting to see its job stop.


def end_like(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _suffer(-status)
    os._exit(status)


class _Witness:
    """Leaves signals pending until it is asked. It alone can pass on a SIGKILL."""

    def __init__(self, command: int) -> None:
        questions, self._ask = os.pipe()
        self._answers, answer = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            with contextlib.suppress(OSError):
                os.close(self._ask)
                while number := os.read(questions, 1):
                    os.write(answer, b"y" if signal.sigtimedwait(number, 0) else b"n")
                os.kill(command, signal.SIGKILL)
            os._exit(0)
        os.close(questions)
        os.close(answer)

    def saw(self, number: int) -> bool:
        # The kernel signals a group's youngest member first.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._ask, bytes([number]))
        return os.read(self._answers, 1) == b"y"

    def dismiss(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _suffer(number: int) -> None:
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_BLOCK, {number})


def _let_go(keep: int) -> None:
    """A pipe that the command closes must not be held open here."""
    for standard in {0, 1} - {keep}:
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    os.closerange(3, keep)
    os.closerange(max(keep + 1, 3), 2**31 - 1)
