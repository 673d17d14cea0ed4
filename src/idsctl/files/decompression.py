"""Decompressing an input, unless it swells as only a file made to do so would."""

import io
from typing import Any

import pyarrow as pa

CODECS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # As pzstd writes it.
    b"\x04\x22\x4d\x18": "lz4",
} | {b"BZh%d" % level: "bz2" for level in range(1, 10)}
_SUFFIXES = (".gz", ".zst", ".lz4", ".bz2")

MAX_GROWTH = 200
MAX_CAPTURE_GROWTH = 5000
"""A flood of large, equal packets truly shrinks by several hundred times."""
_ALWAYS_READ = 16 << 20


def unpacked_name(name: str) -> str:
    """Return a file's name without the suffix of its compression."""
    return name.rpartition(".")[0] if name.endswith(_SUFFIXES) else name


class GrowthError(OSError):
    """A stream grows too much. It is an OSError, like any other fault in a compressed stream."""


class Decompressed(io.RawIOBase):
    """The decompressed bytes of a stream. Reading raises GrowthError beyond `most_growth`."""

    def __init__(self, packed: Any, codec: str, most_growth: int) -> None:
        self._packed, self._most_growth = packed, most_growth
        self._stream = pa.input_stream(packed, codec)
        self._given = 0

    @property
    def taken(self) -> int:
        """The compressed bytes so far."""
        return int(self._packed.tell())

    def readable(self) -> bool:
        """Say that the stream can be read."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, and return the number of bytes."""
        if self._given > _ALWAYS_READ + self._most_growth * self.taken:
            raise GrowthError(
                f"it decompresses to over {self._most_growth:,} times its size; "
                "if it is sound, decompress it first"
            )
        arrived: int = self._stream.readinto(buffer)
        self._given += arrived
        return arrived

    def try_first_bite(self) -> None:
        """Decompress the first piece that Arrow takes, to see early if it grows too much."""
        space = bytearray(1 << 18)
        self.readinto(space)
        first = self.taken
        while self.taken == first and self.readinto(space):
            pass

    def close(self) -> None:
        """Close the decompressor."""
        self._stream.close()
        super().close()
