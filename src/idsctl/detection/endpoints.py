"""What two sensors' records of one flow have in common: its endpoints, and roughly its time."""

import numpy as np
import polars as pl
import pyarrow as pa

from idsctl.arrays import Array, is_number, marks_of, mix
from idsctl.flows.columns import has_addresses
from idsctl.flows.origin import Profile
from idsctl.flows.protocols import TCP, UDP
from idsctl.flows.timing import end_times

_ENDS = {"src_ip": "src_port", "dst_ip": "dst_port"}


def numbers_in(flows: pa.RecordBatch, name: str) -> Array:
    """An identity column as integers, with -1 for whatever is missing."""
    if name not in flows.column_names or not is_number(flows[name].type):
        return np.full(len(flows), -1)
    numbers: Array = flows[name].cast(pa.int64(), safe=False).fill_null(-1).to_numpy()
    return numbers


def has_times(schema: pa.Schema) -> bool:
    return pa.field("start", pa.timestamp("us", "UTC")) in list(schema)


def spans(flows: pa.RecordBatch) -> tuple[Array, Array]:
    """When each flow began and ended, in microseconds. What is missing counts as 0."""
    if not has_times(flows.schema):
        return np.zeros(len(flows), int), np.zeros(len(flows), int)
    starts = flows["start"].cast(pa.int64()).fill_null(0).to_numpy()
    lasts = "duration" in flows.column_names and is_number(flows["duration"].type)
    return starts, end_times(flows) if lasts else starts


def keys(flows: pa.RecordBatch, profile: Profile | None) -> Array:
    """Hash the endpoints, alike in either direction. A flow without them, or without a time, can
    only be known by its id."""
    ids: Array = flows["flow_id"].to_numpy()
    if not (has_addresses(flows.schema) and has_times(flows.schema)):
        return mix(ids)
    protocols = numbers_in(flows, "protocol")
    # The legacy profile has neither numbers nor ports for any but TCP and UDP.
    is_told = np.isin(protocols, [TCP, UDP]) if profile == Profile.CIC_LEGACY else True
    source, destination = (
        mix(pl.Series(flows[address]).hash().to_numpy(), numbers_in(flows, port) * is_told)
        for address, port in _ENDS.items()
    )
    is_known = np.all([marks_of(flows[name].is_valid()) for name in ("start", *_ENDS)], axis=0)
    return mix(np.where(is_known, source + destination, ids), protocols * is_told * is_known)
