"""When flows ended, which is the order that host context and honest splits go by."""

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array

MICROSECONDS = 1_000_000
END_OF_TIME = np.iinfo(np.int64).max
_LONGEST = 1e9
"""Seconds. A damaged duration must not overflow the sum."""


def end_times(flows: pa.RecordBatch | pa.Table) -> Array:
    """Microseconds since 1970, with whatever is missing taken as 0."""
    start = flows["start"].cast(pa.int64()).fill_null(0).to_numpy()
    duration = np.nan_to_num(flows["duration"].to_numpy(zero_copy_only=False)).clip(0, _LONGEST)
    ends: Array = start + np.rint(duration * MICROSECONDS).astype(np.int64)
    return ends
