"""A text file as blocks of whole lines, which can be parsed in parallel."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError
from idsctl.files.decompression import GrowthError
from idsctl.files.input import ChunkReader, InputFile

HEAD_BYTES = 1 << 20
BLOCK_BYTES = 1 << 23
"""Also the longest line."""
_MAX_LINES = 1 << 19
_MAX_NUL_BYTES = 4
_CACHED_BYTES = 1 << 18
_REPLACEMENT_NOTE = "bytes that are not UTF-8 were read as \N{REPLACEMENT CHARACTER}"


class LineBlock(NamedTuple):
    """Consecutive whole lines of a text file."""

    first_line: int
    data: bytes
    """Every line ends in a line feed, the last one too."""
    ends: Array
    """Where those line feeds are."""
    is_last: bool

    @classmethod
    def of(cls, first_line: int, data: bytes, is_last: bool) -> Self:
        """Make a block by finding the line ends in `data`."""
        codes = np.frombuffer(data, np.uint8)
        starts = range(0, len(codes) or 1, _CACHED_BYTES)
        ends = [at + np.flatnonzero(codes[at : at + _CACHED_BYTES] == ord("\n")) for at in starts]
        return cls(first_line, data, np.concatenate(ends), is_last)

    def without_first(self, lines: int) -> "LineBlock":
        """Return the block without its first lines."""
        at = self.ends[lines - 1] + 1
        return LineBlock(
            self.first_line + lines, self.data[at:], self.ends[lines:] - at, self.is_last
        )

    def in_parts(self, quote: bytes) -> Iterator["LineBlock"]:
        """Split a block of very many lines, since each takes memory however short it is."""
        rest = self
        while len(rest.ends) > _MAX_LINES:
            cut = _cut(rest.data, int(rest.ends[_MAX_LINES - 1]) + 1, b"\n", quote)
            yield (part := LineBlock.of(rest.first_line, rest.data[:cut], False))
            rest = rest.without_first(len(part.ends))
        yield rest

    @property
    def row_numbers(self) -> Array:
        """The number of each line in the file, from 1."""
        return self.first_line + np.arange(len(self.ends))

    def text(self) -> tuple[str, list[str]]:
        """Return the text, and a note if some of it had to be replaced."""
        text = self.data.decode(errors="replace")
        return text, [] if text.isascii() or text.encode() == self.data else [_REPLACEMENT_NOTE]


def head(file: InputFile) -> str:
    """Return a file's first lines, from which its format is detected."""
    if file.compressed:
        _refuse_decompression_bomb(file)
    stats = RunStats()
    text = next((block.text()[0] for block in blocks(file, stats)), "")
    if text.count("\0", 0, 4096) > _MAX_NUL_BYTES:
        raise InputError(
            f"{file.name}: neither a capture, Parquet, nor UTF-8 text; "
            "if it is a table, save it as CSV in UTF-8"
        )
    if not text.strip():
        raise InputError(stats.damage[0] if stats.damage else f"{file.name}: the input is empty")
    return text


def _refuse_decompression_bomb(file: InputFile) -> None:
    """Reading would come to the same end, but only after millions of lines."""
    file.on_disk()
    with suppress(OSError), file.open() as stream:
        try:
            stream.try_first_bite()
        except GrowthError as error:
            raise InputError(f"{file.name}: {error}") from error


def blocks(file: InputFile, stats: RunStats, skip: int = 0, quote: str = "") -> Iterator[LineBlock]:
    """Yield the lines after the first `skip`, cutting outside `quote`s where that is possible."""
    first_line = 1
    for data, is_last in _whole_lines(file, stats, quote.encode()):
        block, above = LineBlock.of(first_line, data, is_last), max(0, skip + 1 - first_line)
        if above < len(block.ends):
            yield from (block.without_first(above) if above else block).in_parts(quote.encode())
        first_line += len(block.ends)


def _whole_lines(file: InputFile, stats: RunStats, quote: bytes) -> Iterator[tuple[bytes, bool]]:
    file.on_disk()
    buffer, held, size, found = bytearray(BLOCK_BYTES + 1), 0, HEAD_BYTES, b""
    with ChunkReader(file) as reader:
        while True:
            held += reader.fill(memoryview(buffer)[held:size])
            found = found or next(
                (it for it in (b"\n", b"\r") if buffer.find(it, 0, held) >= 0), b""
            )
            line_end = found or b"\n"
            is_last = held < size
            is_whole = is_last and not (reader.failure or file.is_growing)
            if is_whole and held and buffer[held - 1] != line_end[0]:
                buffer[held], held = line_end[0], held + 1
            cut = _cut(buffer, held, line_end, b"" if is_last else quote)
            data = bytes(memoryview(buffer)[:cut]).removeprefix(codecs.BOM_UTF8)
            yield data if line_end == b"\n" else data.replace(line_end, b"\n"), is_last
            if is_last or (not cut and size == BLOCK_BYTES):
                break
            buffer[: held - cut] = buffer[cut:held]
            held, size = held - cut, BLOCK_BYTES
    if cause := reader.failure or (not is_last and f"a line is longer than {BLOCK_BYTES:,} bytes"):
        stats.damage.append(f"{file.name}: {cause}; the rest was not read")


def _cut(buffer: bytes | bytearray, held: int, line_end: bytes, quote: bytes) -> int:
    last = buffer.rfind(line_end, 0, held) + 1
    if not quote or buffer.find(quote, 0, last) < 0:
        return last
    codes = np.frombuffer(buffer, np.uint8, last)
    quotes, ends = (np.flatnonzero(codes == mark[0]) for mark in (quote, line_end))
    outside = ends[np.searchsorted(quotes, ends) % 2 == 0]
    return int(outside[-1]) + 1 if len(outside) else last


def to_arrow(column: pl.Series) -> pa.Array:
    """Convert a Polars column to Arrow, with text as plain `string`."""
    array = column.to_arrow(compat_level=pl.CompatLevel.oldest())
    return array.cast(pa.string()) if column.dtype == pl.String else array
