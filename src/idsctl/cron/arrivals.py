"""Which files are new. Of one that was renamed, compressed or added to, only the rest is read."""

import os
import stat
import time
from dataclasses import replace
from itertools import chain
from pathlib import Path

from xxhash import xxh3_64

from idsctl.artifacts.chunks import ChunkReader
from idsctl.artifacts.files import InputFile, expand
from idsctl.cron.finished import unfinished
from idsctl.cron.state import Handled
from idsctl.errors import UsageError
from idsctl.inputs.carry import DAY

_KNOWN_BY = 1 << 20
_REMEMBERED = 7 * DAY
"""After a file has gone, in case it was only moved aside or its disk unmounted."""


class Arrivals:
    def __init__(self, arguments: list[str], handled: list[Handled], own: list[Path]) -> None:
        """`own` are the run's files and directories, which may lie among its input."""
        self._handled = {(each.path, each.size, each.modified): each for each in handled}
        changed: dict[Path, os.stat_result] = {}
        for path in map(Path, chain.from_iterable(map(expand, arguments))):
            if (mark := _mark(path, found := path.stat())) in self._handled:
                self._handled[mark] = replace(self._handled[mark], seen=time.time())
            elif not stat.S_ISREG(found.st_mode):
                raise UsageError(f"{path}: --state keeps track of files, and this is none")
            elif not any(map(path.resolve().is_relative_to, own)):
                changed[path] = found

        self.unfinished = unfinished(changed)
        self._new: dict[InputFile, Handled] = {}
        for path in sorted(changed.keys() - {*self.unfinished}):
            mark, file = _mark(path, changed[path]), InputFile(path, is_in_directory=True)
            beginning = _beginning(file)
            file.records_before = _records_before(beginning, handled)
            digest = xxh3_64(beginning).intdigest()
            self._new[file] = Handled(*mark, len(beginning), digest, 0, time.time())
        self.files = [*self._new]

    def handled(self) -> list[Handled]:
        """Once the files have been read."""
        earlier = [each for each in self._handled.values() if time.time() - each.seen < _REMEMBERED]
        return earlier + [replace(each, records=file.records) for file, each in self._new.items()]


def _mark(path: Path, found: os.stat_result) -> tuple[str, int, int]:
    return path.absolute().as_uri(), found.st_size, found.st_mtime_ns


def _beginning(file: InputFile) -> memoryview:
    space, held = memoryview(bytearray(_KNOWN_BY)), 0
    with ChunkReader(file) as reader:
        while held < _KNOWN_BY and (arrived := reader.read_into(space[held:])):
            held += arrived
    return space[:held]


def _records_before(beginning: memoryview, handled: list[Handled]) -> int:
    """The most that were read from any file that began alike."""
    hasher, hashed, digests = xxh3_64(), 0, {}
    for length in sorted({each.known_by for each in handled if each.known_by <= len(beginning)}):
        hasher.update(beginning[hashed:length])
        hashed, digests[length] = length, hasher.intdigest()
    return max((it.records for it in handled if digests.get(it.known_by) == it.digest), default=0)
