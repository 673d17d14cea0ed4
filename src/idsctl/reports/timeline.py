"""Flows and attacks counted over time, in steps that grow until there are few enough."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, factorize
from idsctl.flows.time import LAST_DATE, MICROSECONDS, time_spans, to_datetime_utc
from idsctl.reports.summaries import Timeline

_FACTORS = (5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 2, 2, *[10] * 7)
"""From a second to 5, 10, 30 and 60 s, to 5, 10, 30 and 60 minutes, and so on."""
_MAX_KEPT, _MAX_STEPS = 2000, 240
_OUTLIER_SHARE = 0.02
"""The share of flows at either edge that may be left out, since their times may be wild."""


class TimelineTally:
    """Counts a stream of verdicts into a `Timeline`."""

    def __init__(self) -> None:
        self._step, self._factors = 1, iter(_FACTORS)
        self._counts: Counter[tuple[int, str | None]] = Counter()
        """By step and by class, which is None for flows that are not flagged."""

    def add(self, verdicts: pa.RecordBatch, is_attack: Array) -> None:
        """Count a batch of verdicts by start time and class."""
        starts = time_spans(verdicts)[0]
        is_timed = (starts > 0) & (starts < LAST_DATE)
        seconds = starts[is_timed] // MICROSECONDS
        names, classes = factorize(verdicts["predicted"])
        classes = np.where(is_attack, classes, len(names))[is_timed]
        names.append(None)

        steps = np.unique(seconds // self._step)
        while len(steps) > _MAX_KEPT or len(self._steps()) > _MAX_KEPT:
            steps = np.unique(steps // self._widen())
        cases, counts = np.unique(seconds // self._step * len(names) + classes, return_counts=True)
        for case, count in zip(cases.tolist(), counts.tolist(), strict=True):
            self._counts[case // len(names), names[case % len(names)]] += count

    def timeline(self, classes: Iterable[str]) -> Timeline | None:
        """Return the counts of these classes, or None if no flow has a time."""
        if not self._counts:
            return None
        self._drop_outliers()
        while max(self._steps()) - min(self._steps()) >= _MAX_STEPS:
            self._widen()
        steps = range(min(self._steps()), max(self._steps()) + 1)
        of_class = {name: [self._counts[it, name] for it in steps] for name in (*classes, None)}
        flows = [*map(sum, zip(*of_class.values(), strict=True))]
        attacks = {name: counts for name, counts in of_class.items() if name is not None}
        return Timeline(
            to_datetime_utc(steps[0] * self._step * MICROSECONDS), self._step, flows, attacks
        )

    def _steps(self) -> set[int]:
        return {step for step, _ in self._counts}

    def _widen(self) -> int:
        factor, narrow, self._counts = next(self._factors), self._counts, Counter()
        for (step, name), count in narrow.items():
            self._counts[step // factor, name] += count
        self._step *= factor
        return factor

    def _drop_outliers(self) -> None:
        """Drop benign flows whose times are far from all the others."""
        steps = [step for step, _ in self._counts]
        weights = [*self._counts.values()]
        edges = np.quantile(
            steps, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE], weights=weights, method="inverted_cdf"
        )
        reach = 10 * (edges[1] - edges[0] + 1)
        for step, name in [*self._counts]:
            if name is None and not edges[0] - reach <= step <= edges[1] + reach:
                del self._counts[step, name]
