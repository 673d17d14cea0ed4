"""The permissions of a new output, which lets nobody read what its inputs kept from them."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from idsctl.artifacts.files import STDIN

PRIVATE = 0o600
_FOR_GROUP, _FOR_OTHERS = 0o060, 0o006


def creation_mode(inputs: Iterable[str | Path], directory: Path) -> int:
    """The mode for a file that is made of these inputs in this directory, before the umask."""
    place = directory.stat()
    group = place.st_gid if place.st_mode & stat.S_ISGID else os.getegid()
    mode, parents = PRIVATE | _FOR_GROUP | _FOR_OTHERS, set[Path]()
    for source in inputs:
        with suppress(OSError):  # What cannot be found is not read either.
            found = os.fstat(sys.stdin.fileno()) if source == STDIN else Path(source).stat()
            mode &= _granted(found, stat.S_IRGRP, stat.S_IROTH, group)
            parents.update(Path(source).resolve().parents if source != STDIN else ())
    # A directory above both the input and the output guards the one as it does the other.
    for parent in parents - {directory, *directory.parents}:
        with suppress(OSError):
            mode &= _granted(parent.stat(), stat.S_IXGRP, stat.S_IXOTH, group)
    return mode


def _granted(found: os.stat_result, to_group: int, to_others: int, group: int) -> int:
    """The most that an output may allow, given the bits that let people at one input."""
    if found.st_mode & to_group and found.st_mode & to_others:
        return PRIVATE | _FOR_GROUP | _FOR_OTHERS
    return PRIVATE | (_FOR_GROUP if found.st_mode & to_group and found.st_gid == group else 0)
