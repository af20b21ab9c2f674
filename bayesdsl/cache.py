"""Where files that only save time are kept."""

from pathlib import Path

import platformdirs


def cache_folder(*inside: str) -> Path | None:
    """The user's own cache folder; None for a user with no home, or with one that cannot be written."""
    try:
        folder = platformdirs.user_cache_path("bayesdsl").joinpath(*inside)
        # With no home, platformdirs either raises or leaves "~", which would name a folder in the current one.
        if not folder.is_absolute():
            return None
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError, KeyError):
        return None
    return folder
