"""Counting flows and attacks over time, in steps that grow until there are few enough.

Summarising a stream of verdicts.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, factorize, to_mask
from idsctl.evaluation.evaluator import Evaluator
from idsctl.flows.origin import Profile
from idsctl.flows.time import LAST_DATE, MICROSECONDS, date_of, time_spans
from idsctl.incidents.aggregation import Alerts
from idsctl.incidents.ranking import rank
from idsctl.parallel.threads import run_parallel
from idsctl.reports.counters import ClassCounts, Period
from idsctl.reports.summaries import Timeline, VerdictsSummary
from idsctl.reports.vote_stats import Dissent

_FACTORS = (5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 2, 2, *[10] * 7)
"""From a second to 5, 10, 30 and 60 s, to 5, 10, 30 and 60 minutes, and so on."""
_MOST_KEPT, _MOST_STEPS = 2000, 240
_STRAYS = 0.02
"""The share of flows at either edge that may be left out, since their times may be wild."""


class TimelineTally:
    def __init__(self) -> None:
        self._step, self._factors = 1, iter(_FACTORS)
        self._counts: Counter[tuple[int, str | None]] = Counter()
        """By step and by class, which is None for flows that are no attacks."""

    def add(self, verdicts: pa.RecordBatch, is_attack: Array) -> None:
        starts = time_spans(verdicts)[0]
        is_timed = (starts > 0) & (starts < LAST_DATE)
        seconds = starts[is_timed] // MICROSECONDS
        names, classes = factorize(verdicts["predicted"])
        classes = np.where(is_attack, classes, len(names))[is_timed]
        names.append(None)

        steps = np.unique(seconds // self._step)
        while len(steps) > _MOST_KEPT or len(self._steps()) > _MOST_KEPT:
            steps = np.unique(steps // self._widen())
        cases, counts = np.unique(seconds // self._step * len(names) + classes, return_counts=True)
        for case, count in zip(cases.tolist(), counts.tolist(), strict=True):
            self._counts[case // len(names), names[case % len(names)]] += count

    def timeline(self, classes: Iterable[str]) -> Timeline | None:
        if not self._counts:
            return None
        self._drop_strays()
        while max(self._steps()) - min(self._steps()) >= _MOST_STEPS:
            self._widen()
        steps = range(min(self._steps()), max(self._steps()) + 1)
        of_class = {name: [self._counts[it, name] for it in steps] for name in (*classes, None)}
        flows = [*map(sum, zip(*of_class.values(), strict=True))]
        attacks = {name: counts for name, counts in of_class.items() if name is not None}
        return Timeline(date_of(steps[0] * self._step * MICROSECONDS), self._step, flows, attacks)

    def _steps(self) -> set[int]:
        return {step for step, _ in self._counts}

    def _widen(self) -> int:
        factor, narrow, self._counts = next(self._factors), self._counts, Counter()
        for (step, name), count in narrow.items():
            self._counts[step // factor, name] += count
        self._step *= factor
        return factor

    def _drop_strays(self) -> None:
        """Those that are far from all the rest, and no attacks."""
        steps = [step for step, _ in self._counts]
        weights = [*self._counts.values()]
        edges = np.quantile(steps, [_STRAYS, 1 - _STRAYS], weights=weights, method="inverted_cdf")
        reach = 10 * (edges[1] - edges[0] + 1)
        for step, name in [*self._counts]:
            if name is None and not edges[0] - reach <= step <= edges[1] + reach:
                del self._counts[step, name]


class VerdictsTally:
    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._flows = self._allowed = self._undecided = 0
        self._classes, self._period, self._timeline = ClassCounts(), Period(), TimelineTally()
        self._alerts, self._dissent, self._scorecard = Alerts(), Dissent(), Evaluator()

    def add(self, verdicts: pa.RecordBatch, is_allowed: Array, profile: Profile | None) -> None:
        is_convicted = to_mask(verdicts["attack"])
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
        run_parallel(tasks, self._jobs)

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
