"""Searching a model's hyperparameters within a budget of trials or time."""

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
from idsctl.models.hyperparameters import Candidate, SearchSpace
from idsctl.models.training_log import Trial, Tuning
from idsctl.training.executor import FitExecutor
from idsctl.training.tuning import fish_swarm, nsga2

_MAX_REPEATS = 1000
"""A search that proposes nothing new this many times in a row has run out of things to try."""


class _BudgetSpentError(Exception):
    pass


def tune(context: FitContext, executor: FitExecutor) -> Tuning:
    """Run the search. Each trial is fitted on the training rows and scored on the held-out ones."""
    trials, random = _TrialRunner(context, executor), np.random.default_rng(context.settings.seed)
    start = trials.space.default
    if executor.kind.tuning_method == "fish swarm":
        with suppress(_BudgetSpentError):
            fish_swarm.search(
                start, lambda candidates: [it.error for it in trials.run(candidates)], random
            )
        return Tuning("fish swarm", trials.done, int(np.argmin([it.error for it in trials.done])))

    with suppress(_BudgetSpentError):
        nsga2.search(start, lambda candidates: _objectives(trials.run(candidates)), random)
    objectives = _objectives(trials.done)
    front = nsga2.pareto_set(objectives)
    return Tuning("NSGA-II", trials.done, front[nsga2.knee(objectives[front])], front)


def _objectives(trials: Iterable[Trial]) -> Array:
    return np.array([(each.multiplications, each.error) for each in trials], float)


class _Proposal(NamedTuple):
    number: int
    hyperparameters: dict[str, float]
    move: str


class _TrialRunner:
    def __init__(self, context: FitContext, executor: FitExecutor) -> None:
        self._context, self._executor = context, executor
        minutes = context.settings.minutes
        self._deadline = time.monotonic() + 60 * (math.inf if minutes is None else minutes)
        self._longest = 0.0
        self._repeats = 0
        self.space = SearchSpace(import_module(executor.kind.module).Hyperparameters)
        self.done: list[Trial] = []

    def run(self, candidates: list[Candidate]) -> list[Trial]:
        """Ends the search, rather than start trials that the budget is unlikely to cover."""
        asked = [(self.space.values(position), move) for position, move in candidates]
        known, new = [each.knobs for each in self.done], []
        for hyperparameters, move in asked:
            if hyperparameters not in known:
                known.append(hyperparameters)
                new.append(_Proposal(len(known), hyperparameters, move))
        self._repeats = 0 if new else self._repeats + len(candidates)
        affordable = new[: self._context.settings.trials - len(self.done)]
        # With no time to keep to, the pool need not wait for the slowest of each wave.
        wave = self._executor.width if self._deadline < math.inf else len(candidates)
        for first in range(0, len(affordable), wave):
            self._try(affordable[first : first + wave])
        if len(self.done) == self._context.settings.trials or self._repeats >= _MAX_REPEATS:
            raise _BudgetSpentError
        return [self.done[known.index(hyperparameters)] for hyperparameters, _ in asked]

    def _try(self, proposals: list[_Proposal]) -> None:
        began = time.monotonic()
        if self.done and began + self._longest > self._deadline:
            raise _BudgetSpentError
        self.done += self._executor.map(partial(_trial, self._context), proposals, "trials")
        self._longest = max(self._longest, time.monotonic() - began)


def _trial(context: FitContext, proposal: _Proposal, executor: FitExecutor) -> Trial:
    context = executor.configure(
        replace(context, hyperparameters=proposal.hyperparameters), f"Trial {proposal.number}"
    )
    fitted: FitResult = import_module(executor.kind.module).fit(context)
    counts = fitted.log.multiplications
    cost = counts.sparse + counts.elsewhere if counts else None
    return Trial(proposal.hyperparameters, proposal.move, _error(fitted, context), cost)


def _error(fitted: FitResult, context: FitContext) -> float:
    """The mean squared error of the score, with 1 for an attack that is given the wrong name.

    It is near the share of flows that are wrong, but it tells apart trials with the same few.
    """
    predict = (
        fitted.predict or fitted.export().scorer(len(context.features), context.class_count).predict
    )
    truth = context.held_out.classes
    scores, named = np.hstack([predict(piece, 0) for piece in context.held_out.pieces()])
    return float(np.where((truth > 0) & (named != truth), 1, (scores - (truth > 0)) ** 2).mean())
