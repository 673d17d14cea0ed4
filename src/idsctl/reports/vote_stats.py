"""How the voters differed: who was absent, who was outvoted, and what a confident minority saw."""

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

_CONFIDENT = 0.95
"""Nine tenths of the way from the voter's threshold to 1."""
_MIN_DISAGREEMENTS = 5
"""Below this many flows, a voter is never said to keep disagreeing."""
_MAX_LONE_ALARMS, _MAX_MISSES = 0.02, 0.2
_MAX_OVERRULED = 20
_ENDS = ("src_ip", "dst_ip")
_CASE = ("controller", "predicted", *_ENDS)


@dataclass(frozen=True)
class VoterRecord:
    """How one controller voted, beside the majority."""

    votes: int
    absent: int
    lone_alarms: int
    """Flows that it flagged and most voters did not."""
    misses: int
    """Flows that most voters flagged and it did not."""
    keeps_disagreeing: bool


@dataclass(frozen=True)
class Overruled:
    """Flows that the vote did not flag, although this voter was confident of an attack."""

    controller: str
    predicted: str
    src_ip: str | None
    dst_ip: str | None
    flows: int


class VoteStats:
    """Counts each controller's ballots in a stream of verdicts."""

    def __init__(self) -> None:
        self.split_votes = self.overruled_flows = 0
        self._absences, self._overruled = ClassCounts(), FlowCounts([*_CASE])
        self._ballots: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(6, int))
        """By whether the majority was benign, tied or attack, and then by its own ballot."""

    def add(self, verdicts: pa.RecordBatch, is_allowed: Array) -> None:
        """Count a batch of verdicts, given which of them an allow rule covers."""
        attack_votes, votes = (verdicts[name].to_numpy() for name in ("attack_votes", "votes"))
        self.split_votes += int(((attack_votes > 0) & (attack_votes < votes)).sum())
        self._absences.add(verdicts["absent"].flatten())

        ballots = pa.RecordBatch.from_struct_array(verdicts["ballots"].flatten())
        flow, flagged = np.repeat(np.arange(len(votes)), votes), to_mask(ballots["attack"])
        names, cast_by = factorize(ballots["controller"])
        cases = 6 * cast_by + 2 * (1 + np.sign(2 * attack_votes - votes))[flow] + flagged
        counts = np.bincount(cases, minlength=6 * len(names)).reshape(-1, 6)
        for name, own in zip(names, counts, strict=True):
            self._ballots[name] += own

        lost = np.flatnonzero(flagged & ~(to_mask(verdicts["attack"]) | is_allowed)[flow])
        lost = lost[normalized_scores(ballots.take(lost)) >= _CONFIDENT]
        self.overruled_flows += len(np.unique(flow[lost]))
        is_known, outvoted = has_addresses(verdicts.schema), ballots.take(lost)
        for end in _ENDS:
            addresses = verdicts[end].take(flow[lost]) if is_known else pa.nulls(len(lost))
            outvoted = outvoted.append_column(end, addresses)
        self._overruled.add(outvoted)

    def records(self) -> dict[str, VoterRecord]:
        """Return each controller's record, by name."""
        absences = self._absences.largest_first()

        def record(name: str) -> VoterRecord:
            counts = self._ballots[name].tolist()
            (agreed_benign, lone_alarms), (misses, agreed_attacks) = counts[:2], counts[4:]
            flags_too_many = lone_alarms >= max(
                _MIN_DISAGREEMENTS, _MAX_LONE_ALARMS * (agreed_benign + lone_alarms)
            )
            misses_too_many = misses >= max(
                _MIN_DISAGREEMENTS, _MAX_MISSES * (misses + agreed_attacks)
            )
            absent = absences.get(name, 0)
            return VoterRecord(
                sum(counts), absent, lone_alarms, misses, flags_too_many or misses_too_many
            )

        return {name: record(name) for name in sorted({*self._ballots, *absences})}

    def overruled(self) -> list[Overruled]:
        """Return the overruled cases with the most flows."""
        cases = self._overruled.table()
        if not len(cases):
            return []
        order = [("flows", "descending"), *((key, "ascending") for key in _CASE)]
        busiest = cases.take(pc.select_k_unstable(cases, _MAX_OVERRULED, order))
        return [Overruled(**row) for row in busiest.to_pylist()]
