"""Somewhere for data to wait its turn: memory at first, and then nameless temporary files."""

import pickle
import tempfile
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from idsctl.errors import IdsctlError

MEMORY_BYTES = 64 << 20
_FILE_BYTES = 256 << 20
"""A file goes when nothing in it waits any more, so an endless run does not fill the disk."""
_FOR_CONTEXT = (
    "flows wait there for their host context, so set TMPDIR to a roomier place, "
    "or give --no-context"
)

Item = TypeVar("Item", bound=Any)


class Kept(Generic[Item]):
    """Its room is given back once nothing refers to it."""

    def __init__(self, get: Callable[[], Item]) -> None:
        self.get = get


class Spool:
    def __init__(self, way_out: str = _FOR_CONTEXT) -> None:
        """`way_out` tells the user what waits, should the disk fill."""
        self._way_out = way_out
        self._in_memory = 0
        self._file: _File | None = None

    def keep(self, item: Item) -> Kept[Item]:
        """`item` is a numpy array or an Arrow batch."""
        size = item.nbytes
        if self._in_memory + size <= MEMORY_BYTES:
            kept = Kept(lambda: item)
            self._in_memory += size
            weakref.finalize(kept, self._give_back, size)
            return kept
        try:
            if self._file is None or self._file.size > _FILE_BYTES:
                self._file = _File()
            return Kept(self._file.append(item))
        except OSError as error:
            place = tempfile.gettempdir()
            raise IdsctlError(f"{place}: {error.strerror}; {self._way_out}") from error

    def _give_back(self, size: int) -> None:
        self._in_memory -= size


class _File:
    def __init__(self) -> None:
        self.size = 0
        self._stream = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._stream.close)

    def append(self, item: Item) -> Callable[[], Item]:
        start = self.size
        self._stream.seek(start)
        pickle.dump(item, self._stream, protocol=5)
        self._stream.flush()
        self.size = self._stream.tell()
        return lambda: self._load(start)

    def _load(self, start: int) -> Any:
        self._stream.seek(start)
        return pickle.load(self._stream)
