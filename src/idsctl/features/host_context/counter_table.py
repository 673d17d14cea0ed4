"""A hash table of running counts: a counter for each host, pair of hosts, port or service."""

from typing import NamedTuple, Self

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline, prefetch, record, unlink
from idsctl.flows.columns import WINDOWS

_EACH_WINDOW = (len(WINDOWS),)
_COUNTER = record(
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
_ALLOCATOR = record(unused=np.int32, free=np.int32, used=np.int32)

EMPTY_SLOT = 0
"""The slot that is found for an unknown key. Its counts are all 0."""


class CounterTable(NamedTuple):
    """The counters by hashed key, as arrays that kernels can take."""

    slots: Array
    buckets: Array
    allocator: Array

    @classmethod
    def empty(cls, capacity: int) -> Self:
        """Allocate a table for `capacity` counters."""
        buckets = np.zeros(2 << capacity.bit_length(), np.int32)
        return cls(
            np.zeros(1 + capacity, _COUNTER), buckets, np.array([(1, EMPTY_SLOT, 1)], _ALLOCATOR)
        )


@inline
def free_slots(counters: CounterTable) -> int:
    """Return how many more counters fit."""
    return int(len(counters.slots) - counters.allocator[0].used)


@inline
def prefetch_bucket(key: np.uint64, counters: CounterTable) -> None:
    """Ask the processor to load a key's hash bucket into its cache."""
    prefetch(counters.buckets, _bucket_of(key, counters))


@inline
def prefetch_chain(key: np.uint64, counters: CounterTable) -> None:
    """Ask the processor to load the first counter in a key's bucket into its cache."""
    prefetch(counters.slots, counters.buckets[_bucket_of(key, counters)])


@inline
def find(key: np.uint64, counters: CounterTable) -> int:
    """Return the slot of a key's counter, or `EMPTY_SLOT`."""
    slot = int(counters.buckets[_bucket_of(key, counters)])
    while slot != EMPTY_SLOT and counters.slots[slot].key != key:
        slot = counters.slots[slot].chained
    return slot


@inline
def find_or_add(key: np.uint64, counters: CounterTable) -> int:
    """Return the slot of a key's counter, which is added if need be. A slot must be free."""
    slot = find(key, counters)
    if slot == EMPTY_SLOT:
        allocator, bucket = counters.allocator[0], _bucket_of(key, counters)
        slot = allocator.unused if allocator.free == EMPTY_SLOT else allocator.free
        allocator.unused += allocator.free == EMPTY_SLOT
        allocator.used += 1
        counter = counters.slots[slot]
        allocator.free, counter.chained, counter.key = (
            counter.chained,
            counters.buckets[bucket],
            key,
        )
        counters.buckets[bucket] = slot
    return slot


@inline
def remove(slot: int, counters: CounterTable) -> None:
    """Free a counter's slot. Its counts must all have come back to 0."""
    allocator, counter = counters.allocator[0], counters.slots[slot]
    unlink(slot, _bucket_of(counter.key, counters), counters.buckets, counters.slots)
    counter.chained, allocator.free = allocator.free, slot
    allocator.used -= 1
    counter.actions = 0


@inline
def _bucket_of(key: np.uint64, counters: CounterTable) -> int:
    return np.int64(key) & len(counters.buckets) - 1  # type: ignore[return-value]
