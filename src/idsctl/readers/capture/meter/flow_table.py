"""The table of open flows.

Flows live in one array and are linked by index, twice: in a hash chain to be found by their
endpoints, and in their timer's queue, oldest first, to be found when they expire.
"""

import secrets
from typing import NamedTuple, Self

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, kernel, record, unlink
from idsctl.readers.capture.meter.expiry import REMEMBERED, TIMEOUTS, TIMERS
from idsctl.readers.capture.records import EARLY_PACKET, FLOW, hash_endpoint, same_endpoint

NO_SLOT = 0
FIRST_SLOT = len(TIMERS)
"""Each timer's queue begins and ends at the slot with the timer's own number."""

_SPACE = record(
    seed=np.uint64,  # Random, so that no capture can be built to collide in the hash table.
    unused=np.int32,  # Slots from here on have never held a flow.
    free=np.int32,  # The first of the slots that did, linked through `chained`.
)


class FlowTable(NamedTuple):
    flows: Array
    early: Array
    """(slots, N): the first N packets of each flow."""
    buckets: Array
    space: Array

    @classmethod
    def empty(cls, capacity: int, early_packets: int) -> Self:
        flows = np.zeros(FIRST_SLOT + capacity, FLOW)
        flows["older"][:FIRST_SLOT] = flows["newer"][:FIRST_SLOT] = TIMERS
        early = np.empty((len(flows), early_packets), EARLY_PACKET)
        buckets = np.zeros(1 << capacity.bit_length(), np.int32)
        space = np.array([(secrets.randbits(64) | 1, FIRST_SLOT, NO_SLOT)], _SPACE)
        return cls(flows, early, buckets, space)


@inline
def bucket_of(packet: Record, table: FlowTable) -> int:
    """The same for both directions."""
    seed = table.space[0].seed
    both = hash_endpoint(packet.src, seed) + hash_endpoint(packet.dst, seed)
    return np.int64((both + packet.protocol) * seed >> np.uint64(33)) & len(table.buckets) - 1  # type: ignore[return-value]


@inline
def find(packet: Record, bucket: int, table: FlowTable) -> int:
    slot = int(table.buckets[bucket])
    while slot != NO_SLOT and not _belongs(packet, table.flows[slot]):
        slot = table.flows[slot].chained
    return slot


@inline
def _belongs(packet: Record, flow: Record) -> bool:
    return packet.protocol == flow.protocol and (
        (same_endpoint(packet.src, flow.src) and same_endpoint(packet.dst, flow.dst))
        or (same_endpoint(packet.src, flow.dst) and same_endpoint(packet.dst, flow.src))
    )


@inline
def is_full(table: FlowTable) -> bool:
    return bool(table.space[0].free == NO_SLOT and table.space[0].unused == len(table.flows))


@inline
def add(bucket: int, table: FlowTable) -> int:
    """Return the slot of a new, blank flow, which is in no queue yet."""
    space, flows = table.space[0], table.flows
    slot = int(space.free)
    if slot == NO_SLOT:
        slot = int(space.unused)
        space.unused += 1
    else:
        space.free = flows[slot].chained
    flows[slot] = flows[NO_SLOT]  # A queue's end, whose counts are all 0.
    flow = flows[slot]
    flow.older = flow.newer = slot
    flow.bucket, flow.chained = bucket, table.buckets[bucket]
    table.buckets[bucket] = slot
    return slot


@inline
def remove(slot: int, table: FlowTable) -> None:
    space, flows, flow = table.space[0], table.flows, table.flows[slot]
    _dequeue(flow, flows)
    unlink(slot, flow.bucket, table.buckets, flows)
    flow.chained, space.free = space.free, slot


@inline
def requeue(slot: int, timer: int, clock: int, table: FlowTable) -> None:
    """Move a flow to the back of a timer's queue."""
    flows, flow, queue = table.flows, table.flows[slot], table.flows[timer]
    _dequeue(flow, flows)
    flow.timer, flow.touched = timer, clock
    flow.older, flow.newer = queue.older, timer
    flows[queue.older].newer = slot
    queue.older = slot


@inline
def _dequeue(flow: Record, flows: Array) -> None:
    flows[flow.older].newer = flow.newer
    flows[flow.newer].older = flow.older


@inline
def most_expendable(table: FlowTable) -> int:
    """The flow nearest to its timeout, so that a flood pushes out its own before any other."""
    chosen, soonest = NO_SLOT, 0
    for timer in TIMERS:
        slot = int(table.flows[timer].newer)
        due = 0 if timer == REMEMBERED else table.flows[slot].touched + TIMEOUTS[timer]
        if slot != timer and (chosen == NO_SLOT or due < soonest):
            chosen, soonest = slot, due
    return chosen


@kernel
def in_queue_order(table: FlowTable) -> Array:
    """The slots of all flows."""
    chosen, count = np.empty(table.space[0].unused, np.int64), 0
    for timer in TIMERS:
        slot = table.flows[timer].newer
        while slot != timer:
            chosen[count], slot = slot, table.flows[slot].newer
            count += 1
    return chosen[:count]


@kernel
def refill(flows: Array, table: FlowTable) -> None:
    """Append flows to a table that none has left. Their old links are not trusted."""
    for flow in flows:
        flow.bucket = bucket_of(flow, table)
        slot = flow.older = flow.newer = add(flow.bucket, table)
        flow.chained = table.flows[slot].chained
        table.flows[slot] = flow
        requeue(slot, flow.timer, flow.touched, table)
