"""The states of a session's connection, as each end sees them.

Every change of state is in one of the two tables. `transport.client_session` and `server.session`
turn what their sockets and clocks show into events, and act as they enter a state. An event that
a state does not list changes nothing.
"""

from enum import Enum, auto


class Event(Enum):
    HEARD = auto()
    """The peer has greeted this session, or has sent more of its stream."""
    UNREACHED = auto()
    """An attempt to reach the server failed, or is slow, or the server asked for another."""
    CUT = auto()
    """The connection was closed or reset."""
    QUIET = auto()
    """The server has owed a sign of life for a second or two."""
    SILENT = auto()
    """The peer has said nothing for so long that it may be gone."""
    CLOSE = auto()
    """This end wants the session to end."""
    OVER = auto()
    """The peer has ended the session or does not have it, or there is no point in telling it."""


class Client(Enum):
    STARTING = auto()
    """No server has welcomed the session yet. The courier dials."""
    ABSENT = auto()
    """The same, and the driver has been told `Absent`."""
    OPEN = auto()
    RESUMING = auto()
    """The courier dials again. A connection that is only quiet is kept until another works."""
    STALLED = auto()
    """The same, and the driver has been told `Stalled`. It is told `Resumed` on the way out."""
    CLOSING = auto()
    """The driver has left. The courier has a few seconds in which to tell the server."""
    ENDED = auto()
    """The driver, if it is still there, is told `Lost`."""


class Server(Enum):
    OPEN = auto()
    CUT = auto()
    """There is no connection. The worker goes on, and its replies are kept."""
    ORPHANED = auto()
    """The client is silent. The session is kept, unless another needs what it holds."""
    CLOSING = auto()
    """The worker has been stopped. The client has a few seconds in which to hear why."""
    ENDED = auto()


_CLIENT_ENDINGS = {Event.CLOSE: Client.CLOSING, Event.OVER: Client.ENDED}
_SERVER_ENDINGS = {Event.CLOSE: Server.CLOSING, Event.OVER: Server.ENDED}

CLIENT: dict[Client, dict[Event, Client]] = {
    Client.STARTING: {Event.HEARD: Client.OPEN, Event.UNREACHED: Client.ABSENT, **_CLIENT_ENDINGS},
    Client.ABSENT: {Event.HEARD: Client.OPEN, **_CLIENT_ENDINGS},
    Client.OPEN: {
        Event.CUT: Client.RESUMING,
        Event.QUIET: Client.RESUMING,
        Event.SILENT: Client.STALLED,
        **_CLIENT_ENDINGS,
    },
    Client.RESUMING: {Event.HEARD: Client.OPEN, Event.SILENT: Client.STALLED, **_CLIENT_ENDINGS},
    Client.STALLED: {Event.HEARD: Client.OPEN, **_CLIENT_ENDINGS},
    # Either end answers a close record by closing the connection.
    Client.CLOSING: {Event.CUT: Client.ENDED, Event.OVER: Client.ENDED},
    Client.ENDED: {},
}

SERVER: dict[Server, dict[Event, Server]] = {
    Server.OPEN: {Event.CUT: Server.CUT, Event.SILENT: Server.ORPHANED, **_SERVER_ENDINGS},
    Server.CUT: {Event.HEARD: Server.OPEN, Event.SILENT: Server.ORPHANED, **_SERVER_ENDINGS},
    Server.ORPHANED: {Event.HEARD: Server.OPEN, **_SERVER_ENDINGS},
    Server.CLOSING: {Event.CUT: Server.ENDED, Event.OVER: Server.ENDED},
    Server.ENDED: {},
}
