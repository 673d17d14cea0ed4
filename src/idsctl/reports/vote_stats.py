"""How the voters differed: who was absent, who was outvoted, and what a sure minority saw."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, factorize, to_mask
from idsctl.flows.columns import has_addresses
from idsctl.flows.counts import FlowCounts
from idsctl.reports.counters import ClassCounts
from idsctl.voting.verdicts import normalized_scores

_SURE = 0.95
"""Nine tenths of the way from the voter's threshold to 1."""
_HABIT = 5
"""The fewest flows that can make one."""
_MOST_LONE_ALARMS, _MOST_MISSES = 0.02, 0.2
_MOST_OVERRULED = 20
_ENDS = ("src_ip", "dst_ip")
_CASE = ("controller", "predicted", *_ENDS)


@dataclass(frozen=True)
class VoterRecord:
    votes: int
    absent: int
    lone_alarms: int
    """Flows that it accused and most voters did not."""
    misses: int
    """The reverse."""
    keeps_disagreeing: bool


@dataclass(frozen=True)
class Overruled:
    """Flows that were not convicted, although this voter was sure of them."""

    controller: str
    predicted: str
    src_ip: str | None
    dst_ip: str | None
    flows: int


class Dissent:
    def __init__(self) -> None:
        self.split_votes = self.overruled_flows = 0
        self._absences, self._overruled = ClassCounts(), FlowCounts([*_CASE])
        self._ballots: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(6, int))
        """By whether most voters acquitted, were tied or accused, and then by its own ballot."""

    def add(self, verdicts: pa.RecordBatch, is_allowed: Array) -> None:
        accusers, votes = (verdicts[name].to_numpy() for name in ("attack_votes", "votes"))
        self.split_votes += int(((accusers > 0) & (accusers < votes)).sum())
        self._absences.add(verdicts["absent"].flatten())

        ballots = pa.RecordBatch.from_struct_array(verdicts["ballots"].flatten())
        flow, flagged = np.repeat(np.arange(len(votes)), votes), to_mask(ballots["attack"])
        names, cast_by = factorize(ballots["controller"])
        cases = 6 * cast_by + 2 * (1 + np.sign(2 * accusers - votes))[flow] + flagged
        counts = np.bincount(cases, minlength=6 * len(names)).reshape(-1, 6)
        for name, own in zip(names, counts, strict=True):
            self._ballots[name] += own

        lost = np.flatnonzero(flagged & ~(to_mask(verdicts["attack"]) | is_allowed)[flow])
        lost = lost[normalized_scores(ballots.take(lost)) >= _SURE]
        self.overruled_flows += len(np.unique(flow[lost]))
        is_known, outvoted = has_addresses(verdicts.schema), ballots.take(lost)
        for end in _ENDS:
            addresses = verdicts[end].take(flow[lost]) if is_known else pa.nulls(len(lost))
            outvoted = outvoted.append_column(end, addresses)
        self._overruled.add(outvoted)

    def records(self) -> dict[str, VoterRecord]:
        absences = self._absences.largest_first()

        def record(name: str) -> VoterRecord:
            counts = self._ballots[name].tolist()
            (calm, lone_alarms), (misses, alarms) = counts[:2], counts[4:]
            is_jumpy = lone_alarms >= max(_HABIT, _MOST_LONE_ALARMS * (calm + lone_alarms))
            is_blind = misses >= max(_HABIT, _MOST_MISSES * (misses + alarms))
            absent = absences.get(name, 0)
            return VoterRecord(sum(counts), absent, lone_alarms, misses, is_jumpy or is_blind)

        return {name: record(name) for name in sorted({*self._ballots, *absences})}

    def overruled(self) -> list[Overruled]:
        cases = self._overruled.table()
        if not len(cases):
            return []
        order = [("flows", "descending"), *((key, "ascending") for key in _CASE)]
        busiest = cases.take(pc.select_k_unstable(cases, _MOST_OVERRULED, order))
        return [Overruled(**row) for row in busiest.to_pylist()]
