"""Where Outboard keeps what it stores."""

import os
from pathlib import Path


def home() -> Path:
    """Settings, pairings and a server's secrets."""
    if folder := os.environ.get("OUTBOARD_HOME"):
        return Path(folder).expanduser().absolute()
    import platformdirs  # Slow to import; `outboard run` hands its answers down instead.

    return platformdirs.user_config_path("outboard")


def cache() -> Path:
    """What can be deleted at any time."""
    if folder := os.environ.get("OUTBOARD_CACHE"):
        return Path(folder).expanduser().absolute()
    if os.environ.get("OUTBOARD_HOME"):
        return home() / "cache"
    import platformdirs

    return platformdirs.user_cache_path("outboard")


def make_private(folder: Path) -> Path:
    """Create a folder, and any that it lies in, for their owner alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder
