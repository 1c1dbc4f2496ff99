"""The states of a member, and all that moves it between them."""

from enum import Enum


class State(Enum):
    STARTING = "its first process has not answered yet"
    READY = "it has a session"
    STALLED = "it has a session, and the link has gone silent"
    RESTARTING = "it lost its session, and is waited for"
    ABSENT = "it is not waited for, but may still join"
    REFUSED = "it will never join"


class Cause(Enum):
    JOINED = "a worker has described its device"
    SILENT = "the link has stalled, and giving up would lose the job"
    RESUMED = "a stalled link carries bytes again"
    LOST = "its session or its process has ended"
    GIVEN_UP = "it is overdue, or the pool can do without it"
    REFUSED = "trying again will not help"


_ENDINGS = {Cause.LOST: State.RESTARTING, Cause.REFUSED: State.REFUSED}
_AWAITED = {**_ENDINGS, Cause.JOINED: State.READY, Cause.GIVEN_UP: State.ABSENT}

TRANSITIONS: dict[State, dict[Cause, State]] = {
    State.STARTING: _AWAITED,
    State.READY: {**_ENDINGS, Cause.SILENT: State.STALLED},
    State.STALLED: {**_ENDINGS, Cause.RESUMED: State.READY},
    State.RESTARTING: _AWAITED,
    State.ABSENT: {**_ENDINGS, Cause.LOST: State.ABSENT, Cause.JOINED: State.READY},
    State.REFUSED: {},
}
"""A cause that is missing from a state's row is ignored in that state."""

IN_SESSION = (State.READY, State.STALLED)
GONE = (State.ABSENT, State.REFUSED)
