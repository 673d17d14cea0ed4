"""Counting a stream of verdicts into a summary with incidents."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from idsctl._internal.arrays import Array, to_mask
from idsctl.evaluation.evaluator import Evaluator
from idsctl.findings import Finding
from idsctl.flows.origin import Profile
from idsctl.incidents.aggregation import Alerts
from idsctl.incidents.ranking import rank
from idsctl.parallel.threads import run_parallel
from idsctl.reports.counters import ClassCounts, Period
from idsctl.reports.summaries import VerdictsSummary
from idsctl.reports.timeline import TimelineTally
from idsctl.reports.vote_stats import VoteStats


class VerdictsTally:
    """Counts a stream of verdicts into a `VerdictsSummary`."""

    def __init__(self, profile: Profile | None, jobs: int) -> None:
        self._jobs = jobs
        self._flows = self._allowed = self._undecided = 0
        self._classes, self._period, self._timeline = ClassCounts(), Period(), TimelineTally()
        self._alerts, self._votes, self._evaluator = Alerts(profile), VoteStats(), Evaluator()

    def add(self, verdicts: pa.RecordBatch, is_allowed: Array) -> None:
        """Count a batch of verdicts, given which of them an allow rule covers."""
        is_flagged = to_mask(verdicts["attack"])
        is_attack = is_flagged & ~is_allowed
        self._flows += len(verdicts)
        self._allowed += int((is_flagged & is_allowed).sum())
        self._undecided += verdicts["decided"].false_count

        def add_attacks() -> None:
            attacks = verdicts.drop_columns(["ballots", "absent", "label"]).filter(is_attack)
            self._classes.add(attacks["predicted"])
            self._alerts.add(attacks)

        tasks: list[Callable[[], None]] = [
            add_attacks,
            partial(self._evaluator.add, verdicts),
            partial(self._timeline.add, verdicts, is_attack),
            partial(self._votes.add, verdicts, is_allowed),
            partial(self._period.add, verdicts),
        ]
        run_parallel(tasks, self._jobs)

    def summary(self, findings: list[Finding], allowed_findings: int, top: int) -> VerdictsSummary:
        """Return the summary, with the `top` most serious incidents. This can be called once."""
        predicted = self._classes.largest_first()
        ranking = rank(self._alerts, findings, top, self._jobs)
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
            split_votes=self._votes.split_votes,
            voters=self._votes.records(),
            overruled_flows=self._votes.overruled_flows,
            overruled=self._votes.overruled(),
            evaluation=self._evaluator.evaluation(),
            allowed_findings=allowed_findings,
        )
