"""Reading an input piece by piece, up to the last good byte if it breaks off."""

from contextlib import suppress
from typing import Self

from idsctl.artifacts.decompression import MOST_GROWTH
from idsctl.artifacts.files import InputFile

_COMPRESSED_PIECE = 1 << 16
_PIPED_PIECE = 1 << 12
"""A pipe cannot be read again, so the piece in which it breaks off is lost."""


class ChunkReader:
    def __init__(self, file: InputFile, most_growth: int = MOST_GROWTH) -> None:
        self._file, self._most_growth = file, most_growth
        self._stream = file.open(most_growth)
        self._position = 0
        self.failure: str | None = None
        """Why the bytes ended early, if they did."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stream.close()

    def read_into(self, space: memoryview) -> int:
        """Return how many bytes came, which is 0 only at the end."""
        if self.failure:
            return 0
        if self._file.compressed:
            space = space[: _COMPRESSED_PIECE if self._file.path else _PIPED_PIECE]
        try:
            arrived: int = self._stream.readinto(space)
        except OSError as error:
            self.failure = str(error)
            arrived = self._salvage(space) if self._file.path else 0
        self._position += arrived
        self._file.reached(self._stream.taken if self._file.compressed else self._position)
        return arrived

    def fill(self, space: memoryview) -> int:
        """Return how many bytes came, which is short of the space only at the end."""
        held = 0
        while held < len(space) and (arrived := self.read_into(space[held:])):
            held += arrived
        return held

    def _salvage(self, space: memoryview) -> int:
        """A read that fails returns nothing, so go back for the bytes before the fault."""
        saved, skip = 0, self._position
        with suppress(OSError), self._file.open(self._most_growth) as stream:
            while skip and (skipped := len(stream.read(min(skip, _COMPRESSED_PIECE)))):
                skip -= skipped
            while stream.readinto(space[saved : saved + 1]):
                saved += 1
        return saved
