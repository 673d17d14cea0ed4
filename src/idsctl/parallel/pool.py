"""Pools of other processes, and the files in which a cluster's workers leave their rows."""

import os
import secrets
import socket
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from idsctl.errors import IdsctlError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(Protocol):
    """Other processes, on this machine or on a cluster."""

    @property
    def width(self) -> int:
        """How many pieces of work it takes at once."""

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like `map`. All is pickled, and `work` may be run again for an item if a worker dies."""


@dataclass(frozen=True)
class ClusterContext:
    """A cluster that is to read files, and the place where its workers leave their rows."""

    pool: Pool
    directory: Path
    """On storage that the pool shares with this process."""
    jobs: int
    """The threads for each piece of work."""


def write_part(directory: Path, batches: Iterator[pa.RecordBatch]) -> Path | None:
    """Write a worker's rows to a file, and return its path unless there were none.

    Each attempt has a name of its own, so what a dying worker wrote is never read.
    """
    if not directory.is_dir():
        raise IdsctlError(
            f"{directory.parent}: the worker on {socket.gethostname()} does not share this "
            "directory; give -o a place on storage that all mount at the same path"
        )
    if (first := next(batches, None)) is None:
        return None
    path, options = directory / secrets.token_hex(8), pa.ipc.IpcWriteOptions(compression="lz4")
    with path.open("xb") as sink, pa.ipc.new_stream(sink, first.schema, options=options) as part:
        for batch in chain([first], batches):
            part.write_batch(batch)
    return path


def take_part(path: Path | None) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a worker's file, and then remove it."""
    if path:
        with pa.OSFile(os.fsencode(path)) as source:
            yield from pa.ipc.open_stream(source)
        path.unlink()
