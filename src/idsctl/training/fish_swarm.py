"""The artificial fish swarm: equations 9 to 14 of the harmony-search paper.

Fish swim in the unit cube, and food is plentiful where the error is low.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from idsctl.arrays import Array

Error = Callable[[Array, str], float]
"""Called with a position, and the behaviour that led there. It ends the search by raising."""

_FISH = 4
_TRIES = 2
_CROWDED = 0.8
"""The share of the other fish in sight at which a place is too crowded to head for."""
_VISUAL, _STEP = 0.5, 0.3
"""As shares of the cube's diagonal (equation 14), in the first round."""
_NARROWING, _NARROWEST = 0.85, 0.1


@dataclass(frozen=True)
class _Place:
    position: Array
    error: float


def search(start: Array, error: Error, random: np.random.Generator) -> NoReturn:
    swarm, share = _Swarm(start, error, random), 1.0
    while True:
        swarm.swim(share * math.sqrt(len(start)))
        share = max(_NARROWEST, share * _NARROWING)


class _Swarm:
    def __init__(self, start: Array, error: Error, random: np.random.Generator) -> None:
        self._error, self._random = error, random
        others = random.random((_FISH - 1, len(start)))
        self._fish = [self._taste(start, "default"), *(self._taste(at, "start") for at in others)]

    def swim(self, reach: float) -> None:
        """Each fish takes the first of its behaviours that promises more food."""
        visual, step = reach * _VISUAL, reach * _STEP
        for index, fish in enumerate(self._fish):
            if found := self._join(fish, visual) or self._prey(fish, visual):
                behaviour, goal = found
                self._fish[index] = self._taste(self._towards(fish, goal, step), behaviour)
            else:
                self._fish[index] = self._taste(self._near(fish, visual), "random")  # Equation 11.

    def _join(self, fish: _Place, visual: float) -> tuple[str, _Place] | None:
        """Swarm to the centre of the fish in sight, or follow the best fed, if there is room."""
        seen = [it for it in self._fish if it is not fish and _distance(it, fish) < visual]
        if not 0 < len(seen) < _CROWDED * (_FISH - 1):
            return None
        centre = self._taste(np.mean([it.position for it in seen], axis=0), "swarm")
        leader = min(seen, key=lambda it: it.error)
        behaviour, goal = ("swarm", centre) if centre.error < leader.error else ("follow", leader)
        return (behaviour, goal) if goal.error < fish.error else None

    def _prey(self, fish: _Place, visual: float) -> tuple[str, _Place] | None:
        looks = (self._taste(self._near(fish, visual), "prey") for _ in range(_TRIES))
        return next((("prey", place) for place in looks if place.error < fish.error), None)

    def _near(self, fish: _Place, visual: float) -> Array:
        """Equation 9, in a random direction."""
        direction = self._random.normal(size=len(fish.position))
        return (
            fish.position + direction / np.linalg.norm(direction) * visual * self._random.random()
        )

    def _towards(self, fish: _Place, goal: _Place, step: float) -> Array:
        """Equations 10, 12 and 13."""
        way: Array = (goal.position - fish.position) / _distance(goal, fish)
        return fish.position + way * step * self._random.random()

    def _taste(self, position: Array, behaviour: str) -> _Place:
        position = position.clip(0, 1)
        return _Place(position, self._error(position, behaviour))


def _distance(one: _Place, other: _Place) -> float:
    return math.dist(one.position, other.position)
