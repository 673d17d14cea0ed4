"""What one run leaves to the next, so that input in pieces reads as if it were whole."""

import secrets
import time
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from idsctl.files.compressed_array import CompressedArray
from idsctl.flows.origin import FlowOrigin
from idsctl.readers.gaps import Coverage

DAY = 86_400
_SEED = secrets.randbits(64)
_LEAST_PATIENCE = 900
"""Seconds."""


@dataclass(frozen=True)
class CaptureTail:
    """Where a sensor's last capture file ended. Times are in nanoseconds."""

    name: str
    start: int
    end: int
    latest: int
    """Of its last few times, strays and all."""
    silence: int = 0
    """The longest within the file, if that is over a second."""

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.name, self.start / 1e9, self.latest / 1e9, self.silence / 1e9)


@dataclass(frozen=True)
class MeterState:
    state: np.ndarray
    flows: CompressedArray
    """In the order of the timers' queues."""
    early: CompressedArray


@dataclass(frozen=True)
class CaptureState:
    """Of one sensor."""

    tail: CaptureTail
    origin: FlowOrigin
    fragments: np.ndarray
    meter: MeterState
    history: CompressedArray
    in_doubt: pa.RecordBatch
    """Flows that have ended, but whose context depends on some that are open."""
    pending: int
    """Those, and the open ones."""
    estimates: CompressedArray | None = None
    """The context of those pending flows that look back further than the history goes."""
    heard: float = field(default_factory=time.time)


@dataclass(frozen=True)
class TimeRange:
    """When the flows of a log ended, in microseconds."""

    earliest: int
    first: int
    """With `last`: once the outermost are taken for strays."""
    middle: int
    last: int
    latest: int
    silence: int = 0
    """The longest between `first` and `last`, as far as a sample shows."""


@dataclass(frozen=True)
class LogState:
    """Of one sensor."""

    name: str
    layout: str
    reach: TimeRange
    history: np.ndarray
    heard: float = field(default_factory=time.time)


@dataclass
class ReaderCheckpoint:
    """Reading takes the rests from it, and puts new ones in their place."""

    seed: int = field(default_factory=lambda: secrets.randbits(64))
    """That of the hashes in every history."""
    captures: list[CaptureState] = field(default_factory=list)
    logs: list[LogState] = field(default_factory=list)

    @property
    def pending(self) -> int:
        return sum(rest.pending for rest in self.captures)


@dataclass(frozen=True)
class Resume:
    carry: ReaderCheckpoint
    is_final: bool
    """Whether open flows are to be ended even so."""
    expects_more: bool
    """Whether a file is still being written."""

    def is_overdue(self, rest: CaptureState) -> bool:
        """Whether it is no use to wait for the rest of a sensor's open flows."""
        rotation = (rest.tail.end - rest.tail.start) / 1e9
        patience = DAY if self.expects_more else min(max(2 * rotation, _LEAST_PATIENCE), DAY)
        return rest.pending > 0 and (self.is_final or time.time() - rest.heard > patience)

    @property
    def has_overdue(self) -> bool:
        return any(map(self.is_overdue, self.carry.captures))


def hash_seed(resume: Resume | None) -> int:
    """Return the seed for the hashes of host context, which a resumed run must keep."""
    return resume.carry.seed if resume else _SEED
