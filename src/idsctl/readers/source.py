"""What every source of flows is like."""

from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from typing import Protocol

import pyarrow as pa

from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, WarningType
from idsctl.files.decompression import unpacked_name
from idsctl.flows.origin import FlowOrigin


class Source(Protocol):
    """Its schema is known before it is read, and has `flow_id` and `label`."""

    name: str
    schema: pa.Schema
    origin: FlowOrigin
    awaits_context: bool
    """Whether host context is to be added to its flows once all such sources have been read."""

    def batches(self, stats: RunStats) -> Iterator[pa.RecordBatch]: ...


def overlap_warning(name: str) -> ResultWarning:
    message = "overlaps another input in time, so they were kept apart, as from two sensors"
    return ResultWarning(WarningType.OVERLAP, f"{name}: {message}")


def name_similarity(one: str, other: str) -> int:
    """The letters that two files' names share at their beginning and at their end."""
    one, other = unpacked_name(one), unpacked_name(other)
    pairs = (one, other), (one[::-1], other[::-1])
    return sum(sum(takewhile(bool, map(eq, *pair))) for pair in pairs)
