"""Telling whether a file is still being written. No one sign is there for every writer."""

import fcntl
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from idsctl.artifacts.chunks import ChunkReader
from idsctl.artifacts.files import MAGIC_BYTES, InputFile
from idsctl.artifacts.parquet import PARQUET_MAGIC
from idsctl.artifacts.totals import Totals
from idsctl.errors import MovedError
from idsctl.inputs.capture.magic import is_capture

_WATCH = 1.0
"""Seconds for which a file must have been left alone."""
_RECENT = 600
"""Seconds after which one that breaks off is taken for damaged, rather than unfinished."""


def unfinished(found: dict[Path, os.stat_result]) -> list[Path]:
    """Given the files as they were found."""
    youngest = max((each.st_mtime for each in found.values()), default=0)
    time.sleep(min(max(0, youngest + _WATCH - time.time()), _WATCH))
    return [path for path, before in found.items() if _is_unfinished(path, before)]


def can_be_read_in_part(path: Path) -> bool:
    with suppress(FileNotFoundError):
        file = InputFile(path, may_fail=True)
        return not (file.fault or file.compressed or file.head.startswith(PARQUET_MAGIC))
    return False


def _is_unfinished(path: Path, before: os.stat_result) -> bool:
    try:
        now = path.stat()
        has_changed = (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns)
        is_recent = time.time() - now.st_mtime < _RECENT
        return has_changed or _is_open_to_write(path) or (is_recent and _breaks_off(path))
    except (FileNotFoundError, MovedError):  # It is being renamed or compressed.
        return True


def _is_open_to_write(path: Path) -> bool:
    """Linux grants no lease to read while anyone writes. It answers the owner and root alone."""
    if sys.platform == "linux":
        with suppress(OSError), path.open("rb") as stream:
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)  # The default, SIGIO, would end us.
            try:
                fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
    return False


def _breaks_off(path: Path) -> bool:
    file = InputFile(path, may_fail=True)
    if file.fault or len(file.head) < MAGIC_BYTES:
        return True
    if is_capture(file.head):
        from idsctl.inputs.capture.frames import FrameReader  # numba is slow to import.

        totals = Totals()
        for _ in FrameReader(file, totals):
            pass
        return bool(totals.notes or totals.damage)
    ending, space = b"", memoryview(bytearray(1 << 20))
    with ChunkReader(file) as reader:
        while arrived := reader.read_into(space):
            ending = (ending + bytes(space[max(0, arrived - 4) : arrived]))[-4:]
    return bool(reader.failure) or not ending.endswith((b"\n", b"\r", PARQUET_MAGIC))
