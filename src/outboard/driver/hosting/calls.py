"""Runs a program's calls, in the order that it made them.

One thread at a time has the turn: it takes calls from the line and runs them itself. While it runs
one that the program waits for, the turn is free, and the next call to arrive wakes another thread.
"""

import os
import select
from _thread import allocate_lock, get_ident, start_new_thread
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from outboard.cl import constants as cl
from outboard.cl import signatures
from outboard.cl.errors import CLError
from outboard.driver import api, attach, host, lock
from outboard.driver.api.queue import submit
from outboard.driver.faults import error_code
from outboard.driver.hosting import shapes
from outboard.driver.hosting.line import Call, Ended, Line, order
from outboard.driver.hosting.process import Process, Source
from outboard.driver.objects.base import handles
from outboard.driver.objects.event import Event
from outboard.driver.objects.queue import queues
from outboard.protocol.shim import HEAD, STOCK_HANDLES, Keep, Order, Own
from outboard.transport.spinning import Spinner

_ROWS = signatures.rows()
_SLOTS = {name: slot for slot, (name, _, _) in enumerate(_ROWS)}
_RULES = {_SLOTS[name]: rule for name, rule in shapes.RULES.items()}
_RETAINED = [(_SLOTS[name], table) for name, table in shapes.RETAINED.items()]
_WITH_EVENT = {slot for slot, (_, kinds, _) in enumerate(_ROWS) if kinds[-1:] == ["event"]}
_WITH_VALUE = {
    slot: kinds.index("value") for slot, (_, kinds, _) in enumerate(_ROWS) if "value" in kinds
}
_ONCE = select.EPOLLIN | select.EPOLLONESHOT
_REPLY = int(Order.REPLY)


class Calls:
    def __init__(self, line: Line, process: Process) -> None:
        self.left = False
        """Whether the program has exited in good order."""
        self._line = line
        self._process = process
        self._handlers: dict[int, Callable[..., Any]] = {
            **{_SLOTS[name]: handler for name, handler in api.handlers.items()},
            Own.LEAVE: self._leave,
            Own.RETURNED: process.returned,
        }
        self._news = select.poll()
        self._vacancy = select.epoll()
        """Wakes one idle thread, if there is news while the turn is free."""
        self._files = line.socket.fileno(), line.bell
        self._either = select.epoll()
        for file in self._files:
            self._news.register(file, select.POLLIN)
            self._either.register(file, select.EPOLLIN)
        self._vacancy.register(self._either, 0)
        self._turn = allocate_lock()
        self._idle: list[None] = []
        self._spinner = Spinner()

        self._stock: set[int] = set()
        """The handles that the shim may give to events."""
        self._promised = (0, 0)
        """A thread, and the handle that its call's event must have."""
        self._fresh: list[int] = []
        """The handles that the shim has yet to hear of."""
        self._take = handles.take
        handles.take = self._take_handle  # type: ignore[method-assign]

    def start(self) -> None:
        self._idle.append(None)
        start_new_thread(self._work, ())
        self._vacancy.modify(self._either, _ONCE)
        os.eventfd_write(self._line.bell, 1)

    def _work(self) -> None:
        try:
            while True:
                self._vacancy.poll()
                if self._turn.acquire(blocking=False):
                    self._idle.pop()
                    self._hold_turn()
                    self._idle.append(None)
        except Ended:
            pass
        except Exception as error:  # The program must not be left waiting.
            error_code(error)
        self._line.end()

    def _hold_turn(self) -> None:
        line, calls, handlers, process = self._line, self._line.calls, self._handlers, self._process
        while True:
            while not calls:
                for file, _ in self._spinner.wait(self._news.poll):
                    os.eventfd_read(file) if file == line.bell else line.receive()
            slot, arguments, tag, carried = call = calls.popleft()
            process.carried = carried
            if tag:
                if not self._answer(call):
                    return
                continue
            event: Any = arguments[-1] if slot in _WITH_EVENT else 0
            if event:
                self._stock.remove(event)
                self._promised = get_ident(), event
            try:
                handlers[slot](*arguments)
            except Exception as error:
                self._fail_late(arguments[0], event, error_code(error))
            process.carried = None

    def _answer(self, call: Call) -> bool:
        """Runs a call that the program waits for. False if another thread has taken the turn."""
        if not self._idle:
            self._idle.append(None)
            start_new_thread(self._work, ())
        self._turn.release()
        self._vacancy.modify(self._either, _ONCE)
        if self._line.calls:
            os.eventfd_write(self._line.bell, 1)

        slot, arguments, tag, carried = call
        status, result, keep = self._run(slot, arguments, tag)
        if kept := self._turn.acquire(blocking=False):
            self._vacancy.modify(self._either, 0)
        if self._process.carried is carried:
            self._process.carried = None
        wants_event = keep is Keep.DEFER and slot in _WITH_EVENT and arguments[-1]
        if self._fresh or ((wants_event or self._stock) and len(self._stock) < STOCK_HANDLES // 2):
            self._announce(restock=bool(wants_event or self._stock))
        handle, answer = (0, result) if isinstance(result, bytes) else (result or 0, b"")
        head = HEAD.pack(_REPLY, tag, status % 2**64, handle, keep, 0, len(answer))
        self._line.send(head, answer)
        return kept

    def _run(self, slot: int, arguments: tuple[Any, ...], tag: int) -> tuple[int, Any, Keep]:
        self._process.thread.tag = tag
        try:
            if (at := _WITH_VALUE.get(slot)) and type(arguments[at]) is tuple:
                value = Source(self._process, *arguments[at])  # Its size has yet to be checked.
                arguments = (*arguments[:at], value, *arguments[at + 1 :])
            result = self._handlers[slot](*arguments)
            rule = _RULES.get(slot)
            return cl.SUCCESS, result, rule(arguments) if rule else Keep.NOTHING
        except Exception as error:
            return error_code(error), None, Keep.NOTHING

    def _leave(self, last: int) -> None:
        self.left = bool(last)
        attach.leave(last)

    def _fail_late(self, handle: Any, event: int, status: int) -> None:
        """The program has been told of success, so this becomes a command that has failed."""

        def fail(command: Event) -> None:
            raise CLError(status)

        lock.acquire()
        try:
            with suppress(CLError):
                submit(queues[handle], cl.COMMAND_MARKER, fail, (), (), event)
        finally:
            lock.release()

    def _take_handle(self) -> int:
        thread, handle = self._promised
        if handle and thread == get_ident():
            self._promised = 0, 0
        else:
            self._fresh.append(handle := self._take())
        return handle

    def _announce(self, *, restock: bool) -> None:
        """Tells the shim of new objects, and gives it handles for events."""
        later = self._line.later
        lock.acquire()
        try:
            for handle in self._fresh:
                for slot, table in _RETAINED:
                    if target := table.get(handle):
                        queue = target.queue.handle if getattr(target, "queue", None) else 0
                        later.append(order(Order.KNOW, handle, slot, shapes.family(target), queue))
                        break
            self._fresh.clear()
            if restock and len(self._stock) < STOCK_HANDLES // 2:
                more = [self._take() for _ in range(STOCK_HANDLES - len(self._stock))]
                self._stock.update(more)
                packed = host.words(more)
                later.append(order(Order.STOCK, size=len(packed)) + packed)
        finally:
            lock.release()
