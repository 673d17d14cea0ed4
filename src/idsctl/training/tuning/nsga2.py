"""Searching for two aims at once with NSGA-II, and choosing among what it finds."""

from collections.abc import Callable

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.models.hyperparameters import Move

Aims = Callable[[list[Move]], Array]
"""Gives the two values to lower for each of a generation's moves. It ends the search by raising."""

_POPULATION = 6


def search(start: Array, aims: Aims, random: np.random.Generator) -> None:
    # Imported here, since they take half a second.
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.core.termination import NoTermination

    first = np.vstack([start, random.random((_POPULATION - 1, len(start)))])
    evolution = NSGA2(_POPULATION, sampling=first)
    problem = Problem(n_var=len(start), n_obj=2, xl=0, xu=1)
    evolution.setup(problem, termination=NoTermination(), seed=int(random.integers(1 << 31)))
    while (generation := evolution.ask()) is not None:
        name = f"generation {evolution.n_gen or 1}"
        moves = [(at, "default" if (at == start).all() else name) for at in generation.get("X")]
        evolution.tell(infills=generation.set("F", np.array(aims(moves))))


def pareto_set(aims: Array) -> list[int]:
    """The rows that no other equals or beats in both columns, in order of the first."""
    order = np.lexsort(aims.T[::-1])
    lowest_before = np.minimum.accumulate(np.append(np.inf, aims[order[:-1], 1]))
    front: list[int] = order[aims[order, 1] < lowest_before].tolist()
    return front


def knee(front: Array) -> int:
    """The point furthest below the line between a front's ends. Without one, the last."""
    spread = (front - front.min(axis=0)) / np.ptp(front, axis=0).clip(1e-300)
    return len(front) - 1 - int(spread.sum(axis=1)[::-1].argmin())
