"""Searching a model's knobs within a budget of trials or time."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.models.base import FitContext, FitResult
from idsctl.models.hyperparameters import Move, SearchSpace
from idsctl.models.training_log import Trial, Tuning
from idsctl.training.executor import FitExecutor
from idsctl.training.tuning import fish_swarm, nsga2

_REPEATS = 1000
"""A search that proposes nothing new this many times in a row has run out of things to try."""


class _BudgetSpentError(Exception):
    pass


def tune(task: FitContext, executor: FitExecutor) -> Tuning:
    """Each trial learns from the task's training rows and is judged on its held-out ones."""
    trials, random = _Trials(task, executor), np.random.default_rng(task.settings.seed)
    start = trials.space.default
    if executor.kind.search == "fish swarm":
        with suppress(_BudgetSpentError):
            fish_swarm.search(start, lambda moves: [it.error for it in trials.run(moves)], random)
        return Tuning("fish swarm", trials.done, int(np.argmin([it.error for it in trials.done])))

    with suppress(_BudgetSpentError):
        nsga2.search(start, lambda moves: _aims(trials.run(moves)), random)
    aims = _aims(trials.done)
    front = nsga2.pareto_set(aims)
    return Tuning("NSGA-II", trials.done, front[nsga2.knee(aims[front])], front)


def _aims(trials: Iterable[Trial]) -> Array:
    return np.array([(each.multiplications, each.error) for each in trials], float)


class _Proposal(NamedTuple):
    number: int
    knobs: dict[str, float]
    move: str


class _Trials:
    def __init__(self, task: FitContext, executor: FitExecutor) -> None:
        self._task, self._executor = task, executor
        minutes = task.settings.minutes
        self._deadline = time.monotonic() + 60 * (math.inf if minutes is None else minutes)
        self._longest = 0.0
        self._repeats = 0
        self.space = SearchSpace(import_module(executor.kind.module).Hyperparameters)
        self.done: list[Trial] = []

    def run(self, moves: list[Move]) -> list[Trial]:
        """Ends the search, rather than start trials that the budget is unlikely to cover."""
        asked = [(self.space.values(position), move) for position, move in moves]
        known, new = [each.knobs for each in self.done], []
        for knobs, move in asked:
            if knobs not in known:
                known.append(knobs)
                new.append(_Proposal(len(known), knobs, move))
        self._repeats = 0 if new else self._repeats + len(moves)
        affordable = new[: self._task.settings.trials - len(self.done)]
        # With no time to keep to, the pool need not wait for the slowest of each wave.
        wave = self._executor.width if self._deadline < math.inf else len(moves)
        for first in range(0, len(affordable), wave):
            self._try(affordable[first : first + wave])
        if len(self.done) == self._task.settings.trials or self._repeats >= _REPEATS:
            raise _BudgetSpentError
        return [self.done[known.index(knobs)] for knobs, _ in asked]

    def _try(self, proposals: list[_Proposal]) -> None:
        began = time.monotonic()
        if self.done and began + self._longest > self._deadline:
            raise _BudgetSpentError
        self.done += self._executor.map(partial(_trial, self._task), proposals, "trials")
        self._longest = max(self._longest, time.monotonic() - began)


def _trial(task: FitContext, proposal: _Proposal, executor: FitExecutor) -> Trial:
    task = executor.given(replace(task, tuned=proposal.knobs), f"Trial {proposal.number}")
    fitted: FitResult = import_module(executor.kind.module).fit(task)
    counts = fitted.history.multiplications
    cost = counts.sparse + counts.elsewhere if counts else None
    return Trial(proposal.knobs, proposal.move, _error(fitted, task), cost)


def _error(fitted: FitResult, task: FitContext) -> float:
    """The mean squared error of the score, with 1 for an attack that is given the wrong name.

    It is near the share of flows that are wrong, but it tells apart trials with the same few.
    """
    predict = (
        fitted.predict or fitted.predictor().scorer(len(task.features), task.class_count).predict
    )
    truth = task.held_out.classes
    scores, named = np.hstack([predict(piece, 0) for piece in task.held_out.pieces()])
    return float(np.where((truth > 0) & (named != truth), 1, (scores - (truth > 0)) ** 2).mean())
