"""Searching for two objectives at once with NSGA-II, and choosing among what it finds."""

from collections.abc import Callable

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.models.hyperparameters import Candidate

Objectives = Callable[[list[Candidate]], Array]
"""Returns the two values to minimise for each candidate. It ends the search by raising."""

_POPULATION = 6


def search(start: Array, objectives: Objectives, random: np.random.Generator) -> None:
    # Imported here, since they take half a second.
    """Evolve a population that includes `start`, until `objectives` raises."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.core.termination import NoTermination

    first = np.vstack([start, random.random((_POPULATION - 1, len(start)))])
    algorithm = NSGA2(_POPULATION, sampling=first)
    problem = Problem(n_var=len(start), n_obj=2, xl=0, xu=1)
    algorithm.setup(problem, termination=NoTermination(), seed=int(random.integers(1 << 31)))
    while (generation := algorithm.ask()) is not None:
        name = f"generation {algorithm.n_gen or 1}"
        candidates = [
            (at, "default" if (at == start).all() else name) for at in generation.get("X")
        ]
        algorithm.tell(infills=generation.set("F", np.array(objectives(candidates))))


def pareto_set(objectives: Array) -> list[int]:
    """Return the rows that no other equals or beats in both columns, in order of the first."""
    order = np.lexsort(objectives.T[::-1])
    lowest_before = np.minimum.accumulate(np.append(np.inf, objectives[order[:-1], 1]))
    front: list[int] = order[objectives[order, 1] < lowest_before].tolist()
    return front


def knee(front: Array) -> int:
    """Return the point furthest below the line between a front's ends, or else the last."""
    spread = (front - front.min(axis=0)) / np.ptp(front, axis=0).clip(1e-300)
    return len(front) - 1 - int(spread.sum(axis=1)[::-1].argmin())
