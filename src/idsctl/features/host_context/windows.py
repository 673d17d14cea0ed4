"""Sliding windows over flows in order of their end.

Recent flows wait in a ring. Each is added to its tallies as it enters a window and taken away as
it leaves, so the counts are exact, and a flow costs the same however busy its hosts are.
"""

import numpy as np

from idsctl._internal.arrays import Array
from idsctl._internal.jit import Record, inline, kernel, prefetch, record
from idsctl.features.host_context import counter_table as table
from idsctl.features.host_context.counter_table import CounterTable
from idsctl.features.host_context.events import combined
from idsctl.flows.columns import CONTEXT, WINDOWS
from idsctl.flows.time import MICROSECONDS

MOST_FLOWS = 1 << 21
MOST_TALLIES = 1_000_000

MEASURES = [column.name for column in CONTEXT]
_MEASURES = record(**dict.fromkeys(MEASURES, np.float32))
_SPANS = tuple(seconds * MICROSECONDS for seconds in WINDOWS.values())
_SHORT, _LONG = range(len(WINDOWS))
LONGEST_SPAN = _SPANS[_LONG]

_SOURCE, _DESTINATION, _PAIR, _PORT, _SERVICE = _KINDS = (0, 1, 2, 3, 4)
_NO_GAP = -1
_AHEAD = 4
_RECENT = np.dtype(
    [("end", "i8"), ("slots", "i4", len(_KINDS)), ("gap", "i4"), ("is_unanswered", "?")]
)
_STATE = record(
    now=np.int64,
    entered=np.int64,  # How many flows have entered the ring,
    left=(np.int64, (len(WINDOWS),)),  # and how many have left each window.
    reach=np.int64,
    fullest=np.int64,  # The most flows that the long window has held.
)


class Windows:
    def __init__(self) -> None:
        self._ring = np.zeros(MOST_FLOWS, _RECENT)
        self._tallies = CounterTable.empty(MOST_TALLIES)
        self._state = np.zeros(1, _STATE)
        self._state["reach"] = LONGEST_SPAN

    @property
    def reach(self) -> int:
        """What the long window spanned when it was most crowded."""
        return int(self._state["reach"][0])

    @property
    def capacity(self) -> int:
        """How many flows fit in the long window. Many hosts fill the tallies before the ring."""
        return int(self._state["fullest"][0]) if self.reach < LONGEST_SPAN else MOST_FLOWS

    def measure(self, events: Array) -> tuple[Array, Array]:
        """Count events that are in order of their end. Returns the shape (events, `MEASURES`),
        and the actions of each one's source up to it."""
        measures, actions = np.empty(len(events), _MEASURES), np.empty(len(events), np.uint64)
        _measure_each(events, self._ring, self._tallies, self._state, measures, actions)
        return measures.view(np.float32).reshape(len(events), len(MEASURES)), actions

    def forget(self) -> None:
        self._ring = np.zeros(MOST_FLOWS, _RECENT)
        self._tallies = CounterTable.empty(MOST_TALLIES)
        self._state["now"] = self._state["entered"] = self._state["left"] = 0


@kernel
def _measure_each(
    events: Array,
    ring: Array,
    tallies: CounterTable,
    states: Array,
    measures: Array,
    actions: Array,
) -> None:
    state, first = states[0], 0
    while first < len(events):
        _advance(events[first].end, ring, tallies, state)
        after = first  # Flows that ended at the same instant do not see one another.
        while after < len(events) and events[after].end == events[first].end:
            _look_ahead(events, after, tallies)
            actions[after] = _describe(events[after], state.now, tallies, measures[after])
            after += 1
        if after - first == 1:
            _enter(events[first], ring, tallies, state)
        else:  # Their order in a file is chance, and must not show in a source's actions.
            for index in first + np.argsort(events[first:after]["action"], kind="mergesort"):
                _enter(events[index], ring, tallies, state)
        first = after


@inline
def _look_ahead(events: Array, index: int, tallies: CounterTable) -> None:
    """With many hosts, the time would otherwise go on waiting for memory."""
    if index + 2 * _AHEAD < len(events):
        for kind in _KINDS:
            table.prefetch_bucket(_key(kind, events[index + 2 * _AHEAD]), tallies)
            table.prefetch_chain(_key(kind, events[index + _AHEAD]), tallies)


@inline
def _advance(end: int, ring: Array, tallies: CounterTable, state: Record) -> None:
    """A flow that comes late counts as ending now."""
    state.now = max(state.now, end)
    for window in range(len(_SPANS)):
        edge = state.now - _SPANS[window]
        while state.left[window] < state.entered and _oldest(window, ring, state).end <= edge:
            _leave(window, ring, tallies, state)


@inline
def _describe(event: Record, now: int, tallies: CounterTable, into: Record) -> np.uint64:
    """Also returns the source's actions, with this one."""
    source = tallies.slots[table.find(_key(_SOURCE, event), tallies)]
    destination = tallies.slots[table.find(_key(_DESTINATION, event), tallies)]
    service = tallies.slots[table.find(_key(_SERVICE, event), tallies)]
    gap = now - service.last if service.flows[_LONG] else LONGEST_SPAN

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
def _unanswered(tally: Record) -> tuple[float, float]:
    return (
        tally.unanswered[_SHORT] / max(1, tally.flows[_SHORT]),
        tally.unanswered[_LONG] / max(1, tally.flows[_LONG]),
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
def _enter(event: Record, ring: Array, tallies: CounterTable, state: Record) -> None:
    while state.entered - state.left[_LONG] == len(ring) or table.room(tallies) < len(_KINDS):
        state.reach = min(state.reach, state.now - _oldest(_LONG, ring, state).end)
        if state.left[_SHORT] == state.left[_LONG]:
            _leave(_SHORT, ring, tallies, state)
        _leave(_LONG, ring, tallies, state)

    flow = ring[state.entered % len(ring)]
    state.entered += 1
    state.fullest = max(state.fullest, state.entered - state.left[_LONG])
    flow.end, flow.is_unanswered = state.now, event.is_unanswered
    for kind in _KINDS:
        flow.slots[kind] = table.find_or_add(_key(kind, event), tallies)
    service = tallies.slots[flow.slots[_SERVICE]]
    flow.gap = state.now - service.last if service.flows[_LONG] else _NO_GAP
    service.last = state.now
    source = tallies.slots[flow.slots[_SOURCE]]
    source.actions = _with_action(source, event)
    for window in range(len(_SPANS)):
        _count(flow, window, 1, tallies)


@inline
def _leave(window: int, ring: Array, tallies: CounterTable, state: Record) -> None:
    flow = _oldest(window, ring, state)
    state.left[window] += 1
    _count(flow, window, -1, tallies)
    soon, later = _oldest(window, ring, state, _AHEAD), _oldest(window, ring, state, 2 * _AHEAD)
    for kind in _KINDS:
        prefetch(tallies.slots, later.slots[kind])
        table.prefetch_bucket(tallies.slots[soon.slots[kind]].key, tallies)
    if window == _LONG:
        for kind in _KINDS:
            if not tallies.slots[flow.slots[kind]].flows[_LONG]:
                table.remove(flow.slots[kind], tallies)


@inline
def _count(flow: Record, window: int, change: int, tallies: CounterTable) -> None:
    """`change` is 1 as the flow enters the window and -1 as it leaves."""
    slots = tallies.slots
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
def _oldest(window: int, ring: Array, state: Record, but: int = 0) -> Record:
    return ring[(state.left[window] + but) % len(ring)]


@inline
def _key(kind: int, event: Record) -> np.uint64:
    key = combined(event.dst if kind == _DESTINATION else event.src, kind)
    if kind in (_PAIR, _SERVICE):
        key = combined(key, event.dst)
    return combined(key, event.port) if kind in (_PORT, _SERVICE) else key
