"""Sliding windows over flows in order of their end.

Recent flows wait in a ring. Each is added to its counters as it enters a window and taken away as
it leaves, so the counts are exact, and a flow costs the same however busy its hosts are.
"""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, kernel, prefetch, record
from idsctl.features.host_context import counter_table
from idsctl.features.host_context.counter_table import CounterTable
from idsctl.features.host_context.events import hash_combine
from idsctl.flows.columns import CONTEXT, WINDOWS
from idsctl.flows.time import MICROSECONDS

MAX_FLOWS = 1 << 21
MAX_COUNTERS = 1_000_000

FEATURES = [column.name for column in CONTEXT]
_FEATURE_RECORD = record(**dict.fromkeys(FEATURES, np.float32))
_SPANS = tuple(seconds * MICROSECONDS for seconds in WINDOWS.values())
_SHORT, _LONG = range(len(WINDOWS))
LONG_WINDOW = _SPANS[_LONG]

_SOURCE, _DESTINATION, _PAIR, _PORT, _SERVICE = _KINDS = (0, 1, 2, 3, 4)
_NO_GAP = -1
_PREFETCH_DISTANCE = 4
_RING_ENTRY = np.dtype(
    [("end", "i8"), ("slots", "i4", len(_KINDS)), ("gap", "i4"), ("is_unanswered", "?")]
)
_STATE = record(
    now=np.int64,
    entered=np.int64,  # How many flows have entered the ring,
    left=(np.int64, (len(WINDOWS),)),  # and how many have left each window.
    shortest_span=np.int64,
    peak_flows=np.int64,  # The most flows that the long window has held.
)


class SlidingWindows:
    """The counts of the last minute and the last 15 minutes, per host and service."""

    def __init__(self) -> None:
        self._ring = np.zeros(MAX_FLOWS, _RING_ENTRY)
        self._counters = CounterTable.empty(MAX_COUNTERS)
        self._state = np.zeros(1, _STATE)
        self._state["shortest_span"] = LONG_WINDOW

    @property
    def shortest_span(self) -> int:
        """What the long window spanned when it was most crowded, in microseconds."""
        return int(self._state["shortest_span"][0])

    @property
    def capacity(self) -> int:
        """How many flows fit in the long window. Many hosts fill the counters before the ring."""
        return int(self._state["peak_flows"][0]) if self.shortest_span < LONG_WINDOW else MAX_FLOWS

    def compute(self, events: Array) -> tuple[Array, Array]:
        """Count events that are in order of their end. Returns the shape (events, `FEATURES`),
        and the actions of each one's source up to it."""
        features, actions = np.empty(len(events), _FEATURE_RECORD), np.empty(len(events), np.uint64)
        _compute_each(events, self._ring, self._counters, self._state, features, actions)
        return features.view(np.float32).reshape(len(events), len(FEATURES)), actions

    def clear(self) -> None:
        """Empty the windows."""
        self._ring = np.zeros(MAX_FLOWS, _RING_ENTRY)
        self._counters = CounterTable.empty(MAX_COUNTERS)
        self._state["now"] = self._state["entered"] = self._state["left"] = 0


@kernel
def _compute_each(
    events: Array,
    ring: Array,
    counters: CounterTable,
    states: Array,
    features: Array,
    actions: Array,
) -> None:
    state, first = states[0], 0
    while first < len(events):
        _advance(events[first].end, ring, counters, state)
        after = first  # Flows that ended at the same instant do not see one another.
        while after < len(events) and events[after].end == events[first].end:
            _prefetch_ahead(events, after, counters)
            actions[after] = _read_features(events[after], state.now, counters, features[after])
            after += 1
        if after - first == 1:
            _enter(events[first], ring, counters, state)
        else:  # Their order in a file is chance, and must not show in a source's actions.
            for index in first + np.argsort(events[first:after]["action"], kind="mergesort"):
                _enter(events[index], ring, counters, state)
        first = after


@inline
def _prefetch_ahead(events: Array, index: int, counters: CounterTable) -> None:
    """With many hosts, the time would otherwise go on waiting for memory."""
    if index + 2 * _PREFETCH_DISTANCE < len(events):
        for kind in _KINDS:
            counter_table.prefetch_bucket(
                _key(kind, events[index + 2 * _PREFETCH_DISTANCE]), counters
            )
            counter_table.prefetch_chain(_key(kind, events[index + _PREFETCH_DISTANCE]), counters)


@inline
def _advance(end: int, ring: Array, counters: CounterTable, state: Record) -> None:
    """A flow that comes late counts as ending now."""
    state.now = max(state.now, end)
    for window in range(len(_SPANS)):
        edge = state.now - _SPANS[window]
        while state.left[window] < state.entered and _oldest(window, ring, state).end <= edge:
            _leave(window, ring, counters, state)


@inline
def _read_features(event: Record, now: int, counters: CounterTable, into: Record) -> np.uint64:
    """Write an event's features to `into`, and return its source's actions with this one."""
    source = counters.slots[counter_table.find(_key(_SOURCE, event), counters)]
    destination = counters.slots[counter_table.find(_key(_DESTINATION, event), counters)]
    service = counters.slots[counter_table.find(_key(_SERVICE, event), counters)]
    gap = now - service.last if service.flows[_LONG] else LONG_WINDOW

    into.src_flows_1m, into.src_flows_15m = source.flows
    into.src_hosts_1m, into.src_hosts_15m = source.hosts
    into.src_ports_1m, into.src_ports_15m = source.ports
    into.src_unanswered_1m, into.src_unanswered_15m = _unanswered(source)
    into.dst_flows_1m, into.dst_flows_15m = destination.flows
    into.dst_hosts_1m, into.dst_hosts_15m = destination.hosts
    into.service_flows_1m, into.service_flows_15m = service.flows
    into.service_unanswered_1m, into.service_unanswered_15m = _unanswered(service)
    into.service_regularity_1m = _regularity(service, _SHORT, gap)
    into.service_regularity_15m = _regularity(service, _LONG, gap)
    into.service_gap = gap / MICROSECONDS
    return _with_action(source, event)


@inline
def _with_action(source: Record, event: Record) -> np.uint64:
    return np.uint64(source.actions << np.uint64(8) | event.action)


@inline
def _unanswered(counter: Record) -> tuple[float, float]:
    return (
        counter.unanswered[_SHORT] / max(1, counter.flows[_SHORT]),
        counter.unanswered[_LONG] / max(1, counter.flows[_LONG]),
    )


@inline
def _regularity(service: Record, window: int, gap: int) -> float:
    """The mean of the gaps over their mean plus their deviation. It takes two gaps to tell."""
    if not service.gaps[window]:
        return 0.0
    count = service.gaps[window] + 1
    mean = (service.gap_sum[window] + gap) / count
    variance = (service.gap_squares[window] + gap**2) / count - mean**2
    return float(mean / (mean + np.sqrt(max(0.0, variance)))) if mean else 1.0


@inline
def _enter(event: Record, ring: Array, counters: CounterTable, state: Record) -> None:
    while state.entered - state.left[_LONG] == len(ring) or counter_table.free_slots(
        counters
    ) < len(_KINDS):
        state.shortest_span = min(state.shortest_span, state.now - _oldest(_LONG, ring, state).end)
        if state.left[_SHORT] == state.left[_LONG]:
            _leave(_SHORT, ring, counters, state)
        _leave(_LONG, ring, counters, state)

    flow = ring[state.entered % len(ring)]
    state.entered += 1
    state.peak_flows = max(state.peak_flows, state.entered - state.left[_LONG])
    flow.end, flow.is_unanswered = state.now, event.is_unanswered
    for kind in _KINDS:
        flow.slots[kind] = counter_table.find_or_add(_key(kind, event), counters)
    service = counters.slots[flow.slots[_SERVICE]]
    flow.gap = state.now - service.last if service.flows[_LONG] else _NO_GAP
    service.last = state.now
    source = counters.slots[flow.slots[_SOURCE]]
    source.actions = _with_action(source, event)
    for window in range(len(_SPANS)):
        _update_counters(flow, window, 1, counters)


@inline
def _leave(window: int, ring: Array, counters: CounterTable, state: Record) -> None:
    flow = _oldest(window, ring, state)
    state.left[window] += 1
    _update_counters(flow, window, -1, counters)
    soon, later = (
        _oldest(window, ring, state, _PREFETCH_DISTANCE),
        _oldest(window, ring, state, 2 * _PREFETCH_DISTANCE),
    )
    for kind in _KINDS:
        prefetch(counters.slots, later.slots[kind])
        counter_table.prefetch_bucket(counters.slots[soon.slots[kind]].key, counters)
    if window == _LONG:
        for kind in _KINDS:
            if not counters.slots[flow.slots[kind]].flows[_LONG]:
                counter_table.remove(flow.slots[kind], counters)


@inline
def _update_counters(flow: Record, window: int, change: int, counters: CounterTable) -> None:
    """`change` is 1 as the flow enters the window and -1 as it leaves."""
    slots = counters.slots
    for kind in _KINDS:
        slots[flow.slots[kind]].flows[window] += change
    source, service = slots[flow.slots[_SOURCE]], slots[flow.slots[_SERVICE]]
    source.unanswered[window] += change * flow.is_unanswered
    service.unanswered[window] += change * flow.is_unanswered

    first_or_none = max(0, change)  # The count of a key that has just come, or just gone.
    if slots[flow.slots[_PAIR]].flows[window] == first_or_none:
        source.hosts[window] += change
        slots[flow.slots[_DESTINATION]].hosts[window] += change
    if slots[flow.slots[_PORT]].flows[window] == first_or_none:
        source.ports[window] += change
    if flow.gap != _NO_GAP:
        service.gaps[window] += change
        service.gap_sum[window] += change * flow.gap
        service.gap_squares[window] += change * np.int64(flow.gap) ** 2


@inline
def _oldest(window: int, ring: Array, state: Record, offset: int = 0) -> Record:
    return ring[(state.left[window] + offset) % len(ring)]


@inline
def _key(kind: int, event: Record) -> np.uint64:
    key = hash_combine(event.dst if kind == _DESTINATION else event.src, kind)
    if kind in (_PAIR, _SERVICE):
        key = hash_combine(key, event.dst)
    return hash_combine(key, event.port) if kind in (_PORT, _SERVICE) else key
