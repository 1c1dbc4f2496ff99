"""How handlers are declared, and the patterns that many of them share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver import host
from outboard.driver.lock import locked
from outboard.driver.objects.base import Table, Watched
from outboard.driver.pool import pool

Handler = TypeVar("Handler", bound=Callable[..., Any])
T = TypeVar("T")

Handles = tuple[int, ...] | None
"""A `list` parameter: None if its count and its pointer disagree."""

Triple = tuple[int, int, int]

handlers: dict[str, Callable[..., Any]] = {}


def entry(name: str) -> Callable[[Handler], Handler]:
    """Declares a handler that runs under the driver's lock."""

    def declare(handler: Handler) -> Handler:
        handlers[name] = locked(handler)
        return handler

    return declare


def unlocked(name: str) -> Callable[[Handler], Handler]:
    """Declares a handler that changes nothing that another thread may be using."""

    def declare(handler: Handler) -> Handler:
        handlers[name] = handler
        return handler

    return declare


def counted(noun: str, live: Table[Any], *, flushing: bool = False) -> None:
    """Declares `clRetain<noun>` and `clRelease<noun>`. The last release may be `flushing`.

    Most only count, and take no lock: Python changes threads at calls and loops alone.
    """
    retain_any = locked(lambda handle: live[handle].retain())

    @locked
    def release_any(handle: int) -> None:
        live[handle].release()
        if flushing:
            pool.flush()
        else:
            pool.submitted()

    @unlocked(f"clRetain{noun}")
    def retain(handle: int) -> None:
        target = live[handle]
        if target.references:
            target.references += 1
        else:
            retain_any(handle)

    @unlocked(f"clRelease{noun}")
    def release(handle: int) -> None:
        target = live[handle]
        if target.references > 1:
            target.references -= 1
        else:
            release_any(handle)


def watched(name: str, live: Table[Any]) -> None:
    """Declares a call that sets a destructor callback."""

    @entry(name)
    def set_destructor(handle: int, function: int, data: int) -> None:
        target: Watched = live[handle]
        require(function)
        target.on_destruction(function, data)


def queried(name: str, live: Table[T], answers: dict[int, Callable[[T], bytes]]) -> None:
    """Declares a query that a table answers."""

    @unlocked(name)
    def query(handle: int, question: int) -> bytes:
        target = live[handle]
        if question not in answers:
            raise CLError(cl.INVALID_VALUE)
        return answers[question](target)


def require(condition: object, error: int = cl.INVALID_VALUE) -> None:
    if not condition:
        raise CLError(error)


def given(value: T | None, error: int = cl.INVALID_VALUE) -> T:
    """A parameter that may be neither NULL nor empty."""
    if not value:
        raise CLError(error)
    return value


def named(properties: Sequence[int], known: Sequence[int], error: int) -> dict[int, int]:
    """A list of properties, in which each name must be known and come once."""
    values = dict(zip(properties[::2], properties[1::2], strict=False))
    require(len(values) == len(properties) // 2 and all(name in known for name in values), error)
    return values


def give_list(items: Sequence[bytes], room: int, address: int, count_address: int) -> None:
    host.write(address, b"".join(items[:room]))
    host.write(count_address, host.uint(len(items)))
