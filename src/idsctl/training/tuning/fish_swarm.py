"""The artificial fish swarm: equations 9 to 14 of the harmony-search paper.

Fish swim in the unit cube, and food is plentiful where the error is low. All take their turn
at once, from where the others were when the round began.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.models.hyperparameters import Candidate

Errors = Callable[[list[Candidate]], list[float]]
"""Called with candidates that can be tried side by side. It ends the search by raising."""

_FISH = 4
_TRIES = 2
_CROWDED = 0.8
"""The share of the other fish in sight at which a place is too crowded to head for."""
_VISUAL, _STEP = 0.5, 0.3
"""As shares of the cube's diagonal (equation 14), in the first round."""
_NARROWING, _NARROWEST = 0.85, 0.1


@dataclass(frozen=True)
class _Point:
    position: Array
    error: float


Found = TypeVar("Found")
_Evaluating = Generator[Candidate, float, Found]
"""Yields each candidate that it wants tried, and is sent the error there."""


def search(start: Array, errors: Errors, random: np.random.Generator) -> NoReturn:
    """Move a swarm, one of whose fish begins at `start`, until `errors` raises."""
    others = random.random((_FISH - 1, len(start)))
    fish = _run_together(
        [_evaluate(start, "default"), *(_evaluate(at, "start") for at in others)], errors
    )
    share = 1.0
    while True:
        swarm = _Swarm(fish, share * math.sqrt(len(start)), random)
        fish = _run_together([*map(swarm.turn, fish)], errors)
        share = max(_NARROWEST, share * _NARROWING)


def _run_together(turns: list[_Evaluating[_Point]], errors: Errors) -> list[_Point]:
    candidates, reached = {turn: next(turn) for turn in turns}, {}
    while candidates:
        for turn, error in zip([*candidates], errors([*candidates.values()]), strict=True):
            try:
                candidates[turn] = turn.send(error)
            except StopIteration as end:
                reached[turn] = end.value
                del candidates[turn]
    return [reached[turn] for turn in turns]


def _evaluate(position: Array, behaviour: str) -> _Evaluating[_Point]:
    position = position.clip(0, 1)
    return _Point(position, (yield position, behaviour))


class _Swarm:
    """The swarm during one round."""

    def __init__(self, fish: list[_Point], reach: float, random: np.random.Generator) -> None:
        self._fish, self._random = fish, random
        self._visual, self._step = reach * _VISUAL, reach * _STEP

    def turn(self, fish: _Point) -> _Evaluating[_Point]:
        """A fish takes the first of its behaviours that promises more food."""
        if found := (yield from self._join(fish)) or (yield from self._prey(fish)):
            behaviour, goal = found
            return (yield from _evaluate(self._towards(fish, goal), behaviour))
        return (yield from _evaluate(self._near(fish), "random"))  # Equation 11.

    def _join(self, fish: _Point) -> _Evaluating[tuple[str, _Point] | None]:
        """Swarm to the centre of the fish in sight, or follow the best fed, if there is room."""
        seen = [it for it in self._fish if it is not fish and _distance(it, fish) < self._visual]
        if not 0 < len(seen) < _CROWDED * (_FISH - 1):
            return None
        centre = yield from _evaluate(np.mean([it.position for it in seen], axis=0), "swarm")
        leader = min(seen, key=lambda it: it.error)
        behaviour, goal = ("swarm", centre) if centre.error < leader.error else ("follow", leader)
        return (behaviour, goal) if goal.error < fish.error else None

    def _prey(self, fish: _Point) -> _Evaluating[tuple[str, _Point] | None]:
        for _ in range(_TRIES):
            point = yield from _evaluate(self._near(fish), "prey")
            if point.error < fish.error:
                return "prey", point
        return None

    def _near(self, fish: _Point) -> Array:
        """Equation 9, in a random direction."""
        direction = self._random.normal(size=len(fish.position))
        distance = self._visual * self._random.random()
        return fish.position + direction / np.linalg.norm(direction) * distance

    def _towards(self, fish: _Point, goal: _Point) -> Array:
        """Equations 10, 12 and 13."""
        way: Array = (goal.position - fish.position) / _distance(goal, fish)
        return fish.position + way * self._step * self._random.random()


def _distance(one: _Point, other: _Point) -> float:
    return math.dist(one.position, other.position)
