"""What host context must keep of the past, if a later run is to go on where this one stops."""

import numpy as np

from idsctl.arrays import Array, run_lengths
from idsctl.flows.context.events import EVENT, in_order
from idsctl.flows.context.windows import LONGEST_SPAN, MOST_FLOWS
from idsctl.flows.sequences import ACTIONS_KEPT

_MOST_EVENTS = 2 * MOST_FLOWS
"""As many as two windows can hold."""


class History:
    """A flow sees one window back, and the gaps in that window reach into another. A source's last
    actions may be older still."""

    def __init__(self, events: Array | None = None) -> None:
        self._parts = [np.zeros(0, EVENT) if events is None else events]

    def add(self, events: Array) -> None:
        self._parts.append(events)
        if sum(map(len, self._parts)) > 2 * _MOST_EVENTS:
            self._parts = [in_order(np.concatenate(self._parts))[-_MOST_EVENTS:].copy()]

    def needed_from(self, time: int) -> Array:
        """The events that a flow could see which ends at that time or later, in order."""
        events = np.concatenate(self._parts)
        events = in_order(events[events["end"] >= time - ACTIONS_KEPT * LONGEST_SPAN])
        old, recent = np.split(events, [np.searchsorted(events["end"], time - 2 * LONGEST_SPAN)])
        old = old[np.lexsort((old["action"], old["end"], old["src"]))]
        counts = run_lengths(old["src"])
        from_last = np.repeat(counts.cumsum(), counts) - np.arange(len(old))
        return np.concatenate([in_order(old[from_last <= ACTIONS_KEPT]), recent])[-_MOST_EVENTS:]


def are_in_doubt(ended: Array, still_open: Array) -> Array:
    """Which events would have another context if one of the open flows proved to have ended.

    Only flows with the same source, or the same destination, are counted in a flow's context.
    """
    in_doubt = np.zeros(len(ended), bool)
    for side in ("src", "dst") if len(still_open) else ():
        hosts, first = np.unique(still_open[side], return_index=True)  # They are in order of end.
        found = np.searchsorted(hosts, ended[side]) % len(hosts)
        in_doubt |= (hosts[found] == ended[side]) & (
            still_open["end"][first][found] <= ended["end"]
        )
    return in_doubt
