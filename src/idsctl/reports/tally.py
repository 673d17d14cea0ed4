"""Summarising a stream of verdicts."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from idsctl.arrays import Array, marks_of
from idsctl.evaluation.scorecard import Scorecard
from idsctl.flows.origin import Profile
from idsctl.incidents.alerts import Alerts
from idsctl.incidents.ranking import rank
from idsctl.parallel import side_by_side
from idsctl.reports.dissent import Dissent
from idsctl.reports.findings import ClassCounts, Period
from idsctl.reports.summaries import VerdictsSummary
from idsctl.reports.timeline import TimelineTally


class VerdictsTally:
    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._flows = self._allowed = self._undecided = 0
        self._classes, self._period, self._timeline = ClassCounts(), Period(), TimelineTally()
        self._alerts, self._dissent, self._scorecard = Alerts(), Dissent(), Scorecard()

    def add(self, verdicts: pa.RecordBatch, is_allowed: Array, profile: Profile | None) -> None:
        is_convicted = marks_of(verdicts["attack"])
        is_attack = is_convicted & ~is_allowed
        self._flows += len(verdicts)
        self._allowed += int((is_convicted & is_allowed).sum())
        self._undecided += verdicts["decided"].false_count

        def add_attacks() -> None:
            attacks = verdicts.drop_columns(["ballots", "absent", "label"]).filter(is_attack)
            self._classes.add(attacks["predicted"])
            self._alerts.add(attacks, profile)

        tasks: list[Callable[[], None]] = [
            add_attacks,
            partial(self._scorecard.add, verdicts),
            partial(self._timeline.add, verdicts, is_attack),
            partial(self._dissent.add, verdicts, is_allowed),
            partial(self._period.add, verdicts),
        ]
        side_by_side(tasks, self._jobs)

    def summary(self, top: int) -> VerdictsSummary:
        predicted, ranking = self._classes.largest_first(), rank(self._alerts, top, self._jobs)
        return VerdictsSummary(
            flows=self._flows,
            attacks=self._alerts.count,
            allowed=self._allowed,
            undecided=self._undecided,
            predicted=predicted,
            first=self._period.first,
            last=self._period.last,
            incident_counts=ranking.counts,
            incidents=ranking.incidents,
            hosts=ranking.hosts,
            timeline=self._timeline.timeline(predicted),
            split_votes=self._dissent.split_votes,
            voters=self._dissent.records(),
            overruled_flows=self._dissent.overruled_flows,
            overruled=self._dissent.overruled(),
            evaluation=self._scorecard.evaluation(),
        )
