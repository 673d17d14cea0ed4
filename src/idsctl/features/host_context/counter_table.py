"""A hash table of running counts: one tally for each host, pair of hosts, port or service."""

from typing import NamedTuple, Self

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline, prefetch, record, unlink
from idsctl.flows.columns import WINDOWS

_EACH_WINDOW = (len(WINDOWS),)
_TALLY = record(
    key=np.uint64,
    chained=np.int32,
    flows=(np.int32, _EACH_WINDOW),
    unanswered=(np.int32, _EACH_WINDOW),
    hosts=(np.int32, _EACH_WINDOW),
    ports=(np.int32, _EACH_WINDOW),
    # For a service, in microseconds. Whole numbers can be added and taken away without drift.
    gaps=(np.int32, _EACH_WINDOW),
    gap_sum=(np.int32, _EACH_WINDOW),
    gap_squares=(np.int64, _EACH_WINDOW),
    last=np.int64,
    actions=np.uint64,  # For a source: its latest, a byte each.
)
_SPACE = record(unused=np.int32, free=np.int32, used=np.int32)

BLANK = 0
"""The slot that is found for an unknown key. Its counts are all 0."""


class CounterTable(NamedTuple):
    slots: Array
    buckets: Array
    space: Array

    @classmethod
    def empty(cls, capacity: int) -> Self:
        buckets = np.zeros(2 << capacity.bit_length(), np.int32)
        return cls(np.zeros(1 + capacity, _TALLY), buckets, np.array([(1, BLANK, 1)], _SPACE))


@inline
def room(tallies: CounterTable) -> int:
    return int(len(tallies.slots) - tallies.space[0].used)


@inline
def prefetch_bucket(key: np.uint64, tallies: CounterTable) -> None:
    prefetch(tallies.buckets, _bucket_of(key, tallies))


@inline
def prefetch_chain(key: np.uint64, tallies: CounterTable) -> None:
    prefetch(tallies.slots, tallies.buckets[_bucket_of(key, tallies)])


@inline
def find(key: np.uint64, tallies: CounterTable) -> int:
    slot = int(tallies.buckets[_bucket_of(key, tallies)])
    while slot != BLANK and tallies.slots[slot].key != key:
        slot = tallies.slots[slot].chained
    return slot


@inline
def find_or_add(key: np.uint64, tallies: CounterTable) -> int:
    slot = find(key, tallies)
    if slot == BLANK:
        space, bucket = tallies.space[0], _bucket_of(key, tallies)
        slot = space.unused if space.free == BLANK else space.free
        space.unused += space.free == BLANK
        space.used += 1
        tally = tallies.slots[slot]
        space.free, tally.chained, tally.key = tally.chained, tallies.buckets[bucket], key
        tallies.buckets[bucket] = slot
    return slot


@inline
def remove(slot: int, tallies: CounterTable) -> None:
    """Its counts must all have come back to 0."""
    space, tally = tallies.space[0], tallies.slots[slot]
    unlink(slot, _bucket_of(tally.key, tallies), tallies.buckets, tallies.slots)
    tally.chained, space.free = space.free, slot
    space.used -= 1
    tally.actions = 0


@inline
def _bucket_of(key: np.uint64, tallies: CounterTable) -> int:
    return np.int64(key) & len(tallies.buckets) - 1  # type: ignore[return-value]
