"""Finding input files that are copies of each other.

A copy would repeat every flow id, and put the same flows on both sides of a split.
"""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from idsctl.diagnostics.stats import RunStats
from idsctl.files.decompression import MAX_CAPTURE_GROWTH
from idsctl.files.input import ChunkReader, InputFile

_COMPARED_BYTES = 1 << 16


def without_copies(files: list[InputFile], stats: RunStats) -> Iterator[InputFile]:
    """Yield each file whose content has not come before, and note the others."""
    by_beginning: dict[int, list[InputFile]] = {}
    for file in files:
        is_comparable = len(files) > 1 and file.path and not file.fault
        peers = by_beginning.setdefault(hash(next(_pieces(file))), []) if is_comparable else []
        if original := next((peer for peer in peers if _is_copy(file, peer)), None):
            stats.notes.append(f"{file.name}: the same as {original.name}, so read once")
        else:
            peers.append(file)
            yield file


def _is_copy(file: InputFile, original: InputFile) -> bool:
    """Whether compressed or not. Parts of a table may differ by their directories alone."""
    if "=" in file.argument and Path(file.argument).parent != Path(original.argument).parent:
        return False
    return all(one == other for one, other in zip_longest(_pieces(file), _pieces(original)))


def _pieces(file: InputFile) -> Iterator[bytes]:
    space = memoryview(bytearray(_COMPARED_BYTES))
    with ChunkReader(file, MAX_CAPTURE_GROWTH) as reader:
        while arrived := reader.read_into(space):
            yield bytes(space[:arrived])
