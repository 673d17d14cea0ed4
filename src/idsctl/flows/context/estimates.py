"""Context that is worked out ahead, for pending flows whose past is too long for a state to keep.

A flow's id changes with its next packet, so an estimate is used only if none came.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from idsctl.arrays import Array
from idsctl.compiled import record
from idsctl.flows.columns import ACTIONS
from idsctl.flows.context.windows import MEASURES
from idsctl.flows.timing import end_times

ESTIMATE = record(
    flow_id=np.int64,
    end=np.int64,
    actions=np.uint64,
    measures=(np.float32, (len(MEASURES),)),
)
NEEDED_COLUMNS = ["flow_id", "start", "duration", "bwd_packets", "label"]
"""Of an open flow, for it to be given all its context."""


def estimates_of(pending: Iterable[pa.RecordBatch], before: int) -> Array:
    """The context of those flows that ended before a time, in order of id."""
    parts = [np.zeros(0, ESTIMATE)]
    for flows in pending:
        flows = flows.filter(end_times(flows) < before)
        parts.append(part := np.zeros(len(flows), ESTIMATE))
        part["flow_id"], part["end"] = flows["flow_id"].to_numpy(), end_times(flows)
        part["actions"] = flows[ACTIONS.name].to_numpy()
        for index, name in enumerate(MEASURES):
            part["measures"][:, index] = flows[name].to_numpy(zero_copy_only=False)
    estimates = np.concatenate(parts)
    return estimates.take(np.argsort(estimates["flow_id"]))


class Estimates:
    def __init__(self, estimates: Array) -> None:
        self._estimates, self._ids = estimates, estimates["flow_id"].copy()
        self.until = int(estimates["end"].max(initial=-1)) + 1
        """All are of flows that ended before this."""

    def __len__(self) -> int:
        return len(self._ids)

    def find(self, flows: pa.RecordBatch) -> tuple[Array, Array, Array]:
        """The rows that have one, with their measures and actions."""
        ids = flows["flow_id"].to_numpy()
        places = np.searchsorted(self._ids, ids) % len(self)
        rows = np.flatnonzero(self._ids[places] == ids)
        found = self._estimates.take(places[rows])
        return rows, found["measures"].copy(), found["actions"].copy()
