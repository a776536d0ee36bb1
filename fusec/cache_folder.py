"""The one folder in which fusec keeps what it can make again."""

import os
import sys


def cache_folder(part: str) -> str:
    """Where `part` is kept. It may not exist yet."""
    return os.path.join(os.environ.get("FUSEC_CACHE_DIR") or _users_folder(), part)


def _users_folder() -> str:
    if sys.platform == "linux":  # importing platformdirs would add a twentieth to a compile
        home = os.environ.get("XDG_CACHE_HOME", "").strip() or os.path.expanduser("~/.cache")
        return os.path.join(home, "fusec")
    from platformdirs import user_cache_dir

    return user_cache_dir("fusec")
