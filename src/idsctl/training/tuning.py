"""Searching a model's knobs within a budget of trials or time."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

import numpy as np

from idsctl.arrays import Array
from idsctl.models.history import Trial, Tuning
from idsctl.models.knobs import Space
from idsctl.models.registry import MODELS
from idsctl.models.task import Fitted, Task
from idsctl.progress import within
from idsctl.training import evolution, fish_swarm

_REPEATS = 1000
"""A search that proposes nothing new this many times in a row has run out of things to try."""


class _BudgetSpentError(Exception):
    pass


def tune(task: Task) -> Tuning:
    """Each trial learns from the task's training rows and is judged on its held-out ones."""
    trials, random = _Trials(task), np.random.default_rng(task.settings.seed)
    start, search = trials.space.default, MODELS[task.settings.model].search
    if search == "fish swarm":
        with suppress(_BudgetSpentError):
            fish_swarm.search(start, lambda *tried: trials.run(*tried).error, random)
        return Tuning(search, trials.done, int(np.argmin([each.error for each in trials.done])))

    with suppress(_BudgetSpentError):
        evolution.search(start, lambda *tried: _aims([trials.run(*tried)])[0], random)
    aims = _aims(trials.done)
    front = evolution.pareto_set(aims)
    return Tuning("NSGA-II", trials.done, front[evolution.knee(aims[front])], front)


def _aims(trials: Iterable[Trial]) -> Array:
    return np.array([(each.multiplications, each.error) for each in trials], float)


class _Trials:
    def __init__(self, task: Task) -> None:
        self._kind = import_module(MODELS[task.settings.model].module)
        self._task = task
        minutes = task.settings.minutes
        self._deadline = time.monotonic() + 60 * (math.inf if minutes is None else minutes)
        self._longest = 0.0
        self._repeats = 0
        self.space = Space(self._kind.Knobs)
        self.done: list[Trial] = []

    def run(self, position: Array, move: str) -> Trial:
        """Ends the search, rather than start a trial that the budget is unlikely to cover."""
        task, knobs, began = self._task, self.space.values(position), time.monotonic()
        is_late = self.done and began + self._longest > self._deadline
        if is_late or len(self.done) == task.settings.trials or self._repeats == _REPEATS:
            raise _BudgetSpentError
        if known := next((each for each in self.done if each.knobs == knobs), None):
            self._repeats += 1
            return known

        progress = within(f"Trial {len(self.done) + 1}", task.progress)
        fitted: Fitted = self._kind.fit(replace(task, tuned=knobs, progress=progress))
        counts = fitted.history.multiplications
        cost = counts.sparse + counts.elsewhere if counts else None
        self.done.append(Trial(knobs, move, _error(fitted, task), cost))
        self._repeats, self._longest = 0, max(self._longest, time.monotonic() - began)
        return self.done[-1]


def _error(fitted: Fitted, task: Task) -> float:
    """The mean squared error of the score, with 1 for an attack that is given the wrong name.

    It is near the share of flows that are wrong, but it tells apart trials with the same few.
    """
    truth = task.held_out.classes
    scorer = fitted.predictor.scorer(len(task.features), task.class_count)
    scores, named = scorer.judge(task.held_out.features, 0)
    return float(np.where((truth > 0) & (named != truth), 1, (scores - (truth > 0)) ** 2).mean())
