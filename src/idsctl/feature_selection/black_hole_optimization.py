"""Black Hole Optimization, by equations 3 and 4 of the cooperative-detection paper."""

from collections.abc import Callable, Iterator

import numpy as np

from idsctl._internal.arrays import Array


def search(
    fitness: Callable[[Array], Array], features: int, population: int, random: np.random.Generator
) -> Iterator[tuple[Array, float]]:
    """Yield the best mask so far and its fitness, after each iteration, without end.

    `fitness` scores masks of shape (stars, features); lower is better. A star's position is
    continuous, and selects the features in which it is above one half.
    """
    stars = _new_stars(population, features, random)
    hole = 0
    while True:
        scores = fitness(stars > 0.5)
        if scores.min() < scores[hole]:
            hole = int(scores.argmin())
        yield stars[hole] > 0.5, float(scores[hole])

        stars += random.random(stars.shape) * (stars[hole] - stars)  # Equation 3.
        horizon = scores[hole] / scores.sum() if scores[hole] else 1 / population  # Equation 4.
        swallowed = np.linalg.norm(stars - stars[hole], axis=1) < horizon
        swallowed[hole] = False
        stars[swallowed] = _new_stars(swallowed.sum(), features, random)


def _new_stars(count: int, features: int, random: np.random.Generator) -> Array:
    """Draw stars that select sets of every size. Uniform points would nearly all select half."""
    stars: Array = random.random((count, features)) + random.uniform(-0.5, 0.5, (count, 1))
    return stars.clip(0, 1)
