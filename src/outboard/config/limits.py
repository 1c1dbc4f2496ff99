"""Every fixed limit. Those that are settings are in `quotas`. docs/security.md explains both."""

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

INLINE_BYTES = 8 * KIB
"""Bytes up to this size travel inside their message; more travel beside it, as a payload."""

CHUNK_BYTES = MIB
"""A transfer is cut into messages of this size, so that its stages overlap."""

NEARBY_CHUNK_BYTES = 4 * MIB
"""The most that one message moves to or from a pool that is only the local device."""

WINDOW_BYTES = 64 * MIB
"""Payloads and rooms that a client may have outstanding with one member."""

WINDOW_MESSAGES = 8192
"""Messages that a client may have outstanding with one member."""

MESSAGE_BYTES = 16 * MIB
"""The most that a frame's body, or its payload, may hold."""

SOURCE_BYTES = MESSAGE_BYTES
"""A program's sources, options and headers together."""

PRINTED_BYTES = 4 * MIB
"""What one launch may print. The rest is dropped, as a device drops it."""

REGION_INTERVALS = 16384
"""Intervals in one region of a footprint or a message. A launch that needs more runs whole."""

SNAPSHOTS = 256
"""Snapshots that a session may keep, to undo steps that it ran ahead."""

SNAPSHOT_BYTES = GIB
"""What a client asks those to hold, at most."""

ANALYSIS_SECONDS = 10.0
"""How long one summary or proof may take before its launch runs whole."""

CRASHES = 2
"""A launch that is running at this many crashes of a worker fails. A build gets one more try."""

SETTINGS_BYTES = MIB
"""The settings file."""

HELLO_BYTES = KIB
"""All that a server reads from a client that has not yet shown a token."""

PENDING_CONNECTIONS = 128
"""Connections that have not yet shown a token. One more evicts the oldest."""

HELLO_SECONDS = 10.0
"""How long a connection may take to show a token."""

LENT_BYTES = 4 * WINDOW_BYTES
LENT_FRAMES = 4 * WINDOW_MESSAGES
"""A client that has this much outstanding has ignored its window, and loses its session."""

BACKLOG_BYTES = 2 * WINDOW_BYTES
"""What either end of a pipe holds for a reader that lags, before it stops reading too."""

SERVER_DEVICES = 16
"""Devices of one server that a client pools."""

WORKER_START_SECONDS = 120.0
"""How long a server's worker may take to load its driver and try its device."""

IDLE_HEARTBEAT = 5.0
"""Seconds between a client's signs of life, while it has nothing to ask."""

SILENT_SECONDS = 30.0
"""After so long with no word from its client, a session is an orphan and gives way to others."""

SHORT_MEMORY_SHARE = 0.1
"""With less than this share of its memory available, a server ends orphans."""

SPARE_WORKERS = 4
"""Tokens that have a warm worker waiting: the ones most recently used."""

CONTENT_BYTES = 2 * GIB
CONTENT_ENTRIES = 16384
"""The most that a server's content cache holds for a token. One session may fill half of it."""

COPIES_BYTES = 128 * MIB
"""The most that a session keeps of earlier payloads to compare with, for each direction."""
