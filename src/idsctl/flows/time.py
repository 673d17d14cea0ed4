"""When flows began and ended, and how far a live input's time has advanced.

Host context and splits by time go by the order of the flows' ends.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, is_number

MICROSECONDS = 1_000_000
END_OF_TIME = np.iinfo(np.int64).max
LAST_DATE = 250_000_000_000 * MICROSECONDS
"""Shortly before the year 10000, beyond which a time is no date."""
TIME_FORMAT_HINT = "a time with a zone, such as 2026-03-02T09:00:00Z"
_LONGEST = 1e9
"""Seconds. A damaged duration must not overflow the sum."""


def parse_time(text: str) -> float:
    """Parse an ISO time into seconds since 1970. Raises ValueError unless it has a zone."""
    parsed = datetime.fromisoformat(text)
    if parsed.tzinfo is None:
        raise ValueError(text)
    return parsed.timestamp()


def to_datetime_utc(microseconds: int) -> datetime:
    """Convert microseconds since 1970 to a time in UTC."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)


def start_times(flows: pa.RecordBatch | pa.Table) -> pa.Array | pa.ChunkedArray | None:
    """Return the starts as microseconds in UTC, whatever their form, or None if there are none."""
    if "start" not in flows.column_names or not pa.types.is_timestamp(flows["start"].type):
        return None
    return flows["start"].cast(pa.timestamp("us", "UTC"), safe=False)


def end_times(flows: pa.RecordBatch | pa.Table) -> Array:
    """Return the ends as microseconds since 1970, with whatever is missing taken as 0."""
    start = flows["start"].cast(pa.int64()).fill_null(0).to_numpy()
    duration = np.nan_to_num(flows["duration"].to_numpy(zero_copy_only=False)).clip(0, _LONGEST)
    ends: Array = start + np.rint(duration * MICROSECONDS).astype(np.int64)
    return ends


def has_times(schema: pa.Schema) -> bool:
    """Whether flows have a `start` of the declared type."""
    return pa.field("start", pa.timestamp("us", "UTC")) in list(schema)


def time_spans(flows: pa.RecordBatch) -> tuple[Array, Array]:
    """Return when each flow began and ended, in microseconds. What is missing counts as 0."""
    if not has_times(flows.schema):
        return np.zeros(len(flows), int), np.zeros(len(flows), int)
    starts = flows["start"].cast(pa.int64()).fill_null(0).to_numpy()
    lasts = "duration" in flows.column_names and is_number(flows["duration"].type)
    return starts, end_times(flows) if lasts else starts


class Watermark:
    """How far a live input has come in time, passed down a pipe so that `vote` need not wait."""

    def __init__(self) -> None:
        self.advance: Callable[[int], None] = lambda time: None
        """The input calls this once it has handed on every flow that ended before a time, in
        microseconds. Whatever writes a stream puts its own function here."""
