"""All that host context needs to know of a flow: when it ended, between whom, and how."""

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl._internal.jit import inline, kernel, mix64, record
from idsctl.features.sequences import action_tokens
from idsctl.flows.time import end_times

EVENT = record(
    end=np.int64,
    batch=np.int32,
    row=np.int32,
    src=np.uint64,  # Hashes of the addresses.
    dst=np.uint64,
    port=np.uint32,  # With the protocol in its upper half.
    is_unanswered=np.bool_,
    action=np.uint8,
)


def events_of(flows: pa.RecordBatch, seed: int) -> Array:
    """In order of their end. A flow without a time or an address has no event.

    The seed is a secret, so that no traffic can be built to make two hosts count as one.
    """
    events = np.zeros(len(flows), EVENT)
    events["end"] = end_times(flows)
    events["row"] = np.arange(len(flows))
    for side in ("src", "dst"):
        events[side] = _hashed(flows[f"{side}_ip"], seed)
    port, protocol, replies = (_counts(flows, n) for n in ("dst_port", "protocol", "bwd_packets"))
    events["port"] = port | protocol.astype(np.int32) << 16
    events["is_unanswered"] = replies == 0
    packets = np.maximum(_counts(flows, "total_packets"), _counts(flows, "fwd_packets") + replies)
    events["action"] = action_tokens(protocol, port, packets, replies)
    for needed in (flows[name] for name in ("start", "src_ip", "dst_ip")):
        if needed.null_count:
            is_known = needed.is_valid().to_numpy(zero_copy_only=False)
            events = events[is_known[events["row"]]]
    return in_order(events)


def _counts(flows: pa.RecordBatch, name: str) -> Array:
    if name not in flows.column_names:
        return np.zeros(len(flows), int)
    counts: Array = flows[name].fill_null(0).to_numpy()
    return counts


def in_order(events: Array) -> Array:
    return events.take(np.argsort(events["end"], kind="stable"))


@inline
def combined(key: np.uint64, part: int | np.uint64) -> np.uint64:
    return mix64(key, np.uint64(part), np.uint64(0x9E3779B97F4A7C15))


def _hashed(texts: pa.Array, seed: int) -> Array:
    _, offsets, letters = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return _hash_each(np.frombuffer(letters, np.uint8), bounds, np.uint64(seed))


@kernel
def _hash_each(letters: Array, bounds: Array, seed: np.uint64) -> Array:
    hashes = np.full(len(bounds) - 1, seed)
    for row in range(len(hashes)):
        for at in range(bounds[row], bounds[row + 1]):
            hashes[row] = combined(hashes[row], letters[at])
    return hashes
