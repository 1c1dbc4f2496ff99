"""Every stated limit, in one place. docs/security.md explains them to operators."""

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

INLINE_BYTES = 8 * KIB
"""Bytes up to this size travel inside their message; more travel beside it, as a payload."""

CHUNK_BYTES = MIB
"""A transfer is cut into messages of this size, so that its stages overlap."""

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

ANALYSIS_SECONDS = 10.0
"""How long one summary or proof may take before its launch runs whole."""

SETTINGS_BYTES = MIB
"""The settings file."""
