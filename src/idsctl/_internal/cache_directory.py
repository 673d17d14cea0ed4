"""Where compiled kernels are kept. They are code, so no other user may be able to put any there."""

import hashlib
import logging
import os
import shutil
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path

from idsctl._internal.process import source_digest

_PACKAGE = Path(__file__).parents[1]
_INSTALL = hashlib.sha256(bytes(_PACKAGE)).hexdigest()[:16]
"""Keeps apart the installs that share a cache."""

INSTALLED_CACHE = _PACKAGE / "__pycache__" / "kernels" / source_digest().hex()[:32]
"""Like every cache, it is named after the package's source, so stale code is never found."""


def writable_cache() -> Path | None:
    """Return the first usable cache directory. It is checked each time, since /tmp is cleaned."""
    chosen = [_chosen] if os.environ.get("NUMBA_CACHE_DIR") else []
    for place in (*chosen, lambda: INSTALLED_CACHE.parent, _home, _temporary):
        with suppress(OSError, RuntimeError):  # The latter, if the user has no home.
            directory = place() / INSTALLED_CACHE.name
            if not directory.is_dir():
                directory.mkdir(parents=True, exist_ok=True)
                for outdated in {*directory.parent.iterdir()} - {directory}:
                    shutil.rmtree(outdated, ignore_errors=True)
            if os.access(directory, os.W_OK):
                return directory
    return None


@cache
def warn_of_no_cache() -> None:
    """Say, once, that compiled code cannot be cached."""
    logging.getLogger("idsctl").warning(
        "idsctl: warning: compiled code cannot be cached, so every run is slow to start; "
        "set NUMBA_CACHE_DIR to a directory that only this user can write to"
    )


def _chosen() -> Path:
    return Path(os.environ["NUMBA_CACHE_DIR"]).absolute() / f"idsctl_{_INSTALL}"


def _home() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not caches.is_absolute():
        caches = Path.home().resolve(strict=True) / ".cache"
    caches.mkdir(0o700, parents=True, exist_ok=True)
    return _private(caches, "idsctl") / _INSTALL


def _temporary() -> Path:
    shared = Path(os.environ.get("TMPDIR") or "/tmp")
    return _private(shared, f"idsctl_cache_{os.geteuid()}") / _INSTALL


def _private(parent: Path, name: str) -> Path:
    """Make a directory, or make sure that it is this user's alone, and no link."""
    directory = parent.resolve(strict=True) / name
    for ancestor in directory.parents:  # Whoever can rename one can put another in its place.
        status = ancestor.stat()
        is_open = status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX
        if is_open or status.st_uid not in (0, os.geteuid()):
            raise PermissionError(ancestor)
    directory.mkdir(0o700, exist_ok=True)
    status = directory.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(directory)
    return directory
