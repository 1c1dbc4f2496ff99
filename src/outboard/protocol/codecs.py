"""Which codes the two ends of a pipe can use, without waiting for an import."""

import functools
from importlib.util import find_spec


class Codecs:
    def __init__(self) -> None:
        self.loaded = self.peer_loaded = True
        """Whether each end has imported numpy and the filters."""
        self.wanted = False
        """Whether a payload has come that they would have served."""
        self.peer_has_pcodec = False


@functools.cache
def installed(package: str) -> bool:
    """pcodec has no wheel for some clients."""
    return find_spec(package) is not None
