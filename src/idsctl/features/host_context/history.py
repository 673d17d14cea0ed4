"""What host context keeps between runs, so that a later run goes on where this one stops."""

import heapq
from collections.abc import Iterable
from itertools import count

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, run_lengths
from idsctl._internal.jit import record
from idsctl.features.host_context.events import EVENT, sort_by_end
from idsctl.features.host_context.windows import FEATURES, LONG_WINDOW, MAX_FLOWS
from idsctl.features.sequences import ACTIONS_KEPT
from idsctl.files.compressed_array import CompressedArray
from idsctl.flows.columns import ACTIONS
from idsctl.flows.time import end_times

MAX_EVENTS = 2 * MAX_FLOWS
"""As many events as two long windows can hold."""
_MAX_BUFFERED = MAX_EVENTS * 5 // 4
"""Parts are dropped whole, and they overlap in time."""
MAX_HELD_BACK = 100_000
"""The most ended flows that wait in the cron state for open flows to end."""

# The cron state stores this record, so its field names and layout are fixed.
ESTIMATE = record(
    flow_id=np.int64,
    end=np.int64,
    actions=np.uint64,
    measures=(np.float32, (len(FEATURES),)),
)
OPEN_FLOW_COLUMNS = ["flow_id", "start", "duration", "bwd_packets", "label"]
"""The columns that an open flow needs in order to be given all its context."""


class ContextHistory:
    """The recent events that later flows may look back on, compressed.

    A flow sees one window back, and the gaps in that window reach into another. A source's last
    actions may be older still.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[int, int, CompressedArray]] = []  # A heap, by their middle end.
        self._numbers, self._buffered = count(), 0

    def add(self, events: Array) -> None:
        """Add events, which must be in order of their end."""
        for part in np.split(events, range(1 << 16, len(events), 1 << 16)) if len(events) else ():
            part = part.astype(EVENT)
            part["batch"] = part["row"] = 0  # They have served, and would not compress.
            middle = int(part["end"][len(part) // 2])
            heapq.heappush(self._parts, (middle, next(self._numbers), CompressedArray.of(part)))
            self._buffered += len(part)
            while self._buffered > _MAX_BUFFERED:
                self._buffered -= len(heapq.heappop(self._parts)[-1])

    def needed_from(self, time: int, max_events: int = MAX_EVENTS) -> Array:
        """Return, in order, the events that a flow ending at `time` or later could see: the latest
        `max_events` of them."""
        edge = time - 2 * LONG_WINDOW
        ends = np.sort(
            np.concatenate([np.zeros(0, int), *(it["end"].copy() for it in self._all())])
        )
        first = max(
            time - ACTIONS_KEPT * LONG_WINDOW, int(ends[-max_events:][0]) if len(ends) else 0
        )
        events, filled = np.zeros(np.count_nonzero(ends >= first), EVENT), 0
        del ends
        for part in self._all():
            part = part[part["end"] >= first]
            events[filled : filled + len(part)] = part
            filled += len(part)
        events = sort_by_end(events)[-max_events:]
        old, recent = np.split(events, [np.searchsorted(events["end"], edge)])
        old = old[np.isin(old["src"], recent["src"])] if len(old) else old  # Silence ends actions.
        old = old[np.lexsort((old["action"], old["end"], old["src"]))]
        counts = run_lengths(old["src"])
        from_last = np.repeat(counts.cumsum(), counts) - np.arange(len(old))
        old = sort_by_end(old[from_last <= ACTIONS_KEPT])
        needed = events[len(events) - len(recent) - len(old) :]
        needed[: len(old)] = old
        return needed

    def _all(self) -> Iterable[Array]:
        in_turn = sorted(self._parts, key=lambda each: each[1])
        return (chunk for *_, part in in_turn for chunk in part.chunks(EVENT))


class OpenFlowDependencies:
    """Finds the ended flows whose context could still change: if an open flow proved to have ended,
    or a packet came from `latest` on.

    Only flows with the same source, or the same destination, are counted in a flow's context. So
    each source and each destination of an open flow is a cause for holding flows back, and `latest`
    is one more.
    """

    def __init__(self, open_flows: Array, latest: int) -> None:
        """The open flows' events must be in order."""
        self._latest = latest
        self._hosts: dict[str, tuple[Array, Array]] = {}
        for side in ("src", "dst") if len(open_flows) else ():
            hosts, first = np.unique(open_flows[side], return_index=True)
            self._hosts[side] = hosts, open_flows["end"][first]
        causes = 2 + sum(len(hosts) for hosts, _ in self._hosts.values())
        self._is_honoured = np.arange(causes) > 0  # Cause 0 is none.

    def limit(self, ended: Iterable[Array]) -> None:
        """Hold back `MAX_HELD_BACK` of these events at most.

        The causes that hold back the most are ignored from now on, since the busier a host is, the
        less one flow changes its counts.
        """
        blocked, held_back = np.zeros(len(self._is_honoured), int), 0
        for causes in map(self._causes, ended):
            np.add.at(blocked, causes[causes > 0], 1)
            held_back += int(causes.any(axis=0).sum())
        if held_back > MAX_HELD_BACK:
            order = np.argsort(blocked, kind="stable")
            self._is_honoured[order[blocked[order].cumsum() > MAX_HELD_BACK]] = False

    def contains(self, ended: Array) -> Array:
        """Mark the events whose context could still change."""
        held_back: Array = np.asarray(self._is_honoured[self._causes(ended)].any(axis=0))
        return held_back

    def _causes(self, ended: Array) -> Array:
        """Number the causes that hold back each event, in the shape (up to 3, events)."""
        causes, first = [(ended["end"] >= self._latest).astype(int)], 2
        for side, (hosts, since) in self._hosts.items():
            found = np.searchsorted(hosts, ended[side]) % len(hosts)
            is_cause = (hosts[found] == ended[side]) & (since[found] <= ended["end"])
            causes.append(np.where(is_cause, first + found, 0))
            first += len(hosts)
        return np.array(causes)


def estimates_of(pending: Iterable[pa.RecordBatch], before: int) -> Array:
    """Return the context of the pending flows that ended before a time, in order of id."""
    parts = [np.zeros(0, ESTIMATE)]
    for flows in pending:
        flows = flows.filter(end_times(flows) < before)
        parts.append(part := np.zeros(len(flows), ESTIMATE))
        part["flow_id"], part["end"] = flows["flow_id"].to_numpy(), end_times(flows)
        part["actions"] = flows[ACTIONS.name].to_numpy()
        for index, name in enumerate(FEATURES):
            part["measures"][:, index] = flows[name].to_numpy(zero_copy_only=False)
    estimates = np.concatenate(parts)
    return estimates.take(np.argsort(estimates["flow_id"]))


class ContextEstimates:
    """Context computed ahead, for pending flows whose past is too long for a state to keep.

    A flow's id changes with its next packet, so an estimate is used only if none came.
    """

    def __init__(self, estimates: Array) -> None:
        self._estimates, self._ids = estimates, estimates["flow_id"].copy()
        self.until = int(estimates["end"].max(initial=-1)) + 1
        """All are of flows that ended before this."""

    def __len__(self) -> int:
        return len(self._ids)

    def find(self, flows: pa.RecordBatch) -> tuple[Array, Array, Array]:
        """Return the rows that have an estimate, with their features and actions."""
        ids = flows["flow_id"].to_numpy()
        places = np.searchsorted(self._ids, ids) % len(self)
        rows = np.flatnonzero(self._ids[places] == ids)
        found = self._estimates.take(places[rows])
        return rows, found["measures"].copy(), found["actions"].copy()
