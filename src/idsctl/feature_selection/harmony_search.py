"""Harmony search, as in the convolutional-autoencoder paper."""

from collections.abc import Callable, Iterator

import numpy as np

from idsctl._internal.arrays import Array

_CONSIDERATION_RATE = 0.97
_PITCH_RATE = 0.3
_BANDWIDTH = 0.2
_MEMORY_SIZE = 20
_BATCH_SIZE = 4
"""Harmonies improvised from one state of the memory, so that they can be scored in parallel."""


def search(
    fitness: Callable[[Array], Array], features: int, population: int, random: np.random.Generator
) -> Iterator[tuple[Array, float]]:
    """Yield the best mask so far and its fitness, after each `population` new harmonies.

    A harmony has a pitch between 0 and 1 for each feature, and selects those above one half.
    """
    memory = random.random((population, features))
    scores = fitness(memory > 0.5)
    kept = np.argsort(scores, kind="stable")[:_MEMORY_SIZE]
    memory, scores = memory[kept], scores[kept]
    while True:
        yield memory[scores.argmin()] > 0.5, float(scores.min())
        for first in range(0, population, _BATCH_SIZE):
            harmonies = _improvise(memory, min(_BATCH_SIZE, population - first), random)
            for harmony, score in zip(harmonies, fitness(harmonies > 0.5), strict=True):
                # A tie is most likely a copy, and copies would leave nothing to recombine.
                if score < scores.max() and score not in scores:
                    worst = scores.argmax()
                    memory[worst], scores[worst] = harmony, score


def _improvise(memory: Array, count: int, random: np.random.Generator) -> Array:
    shape = count, memory.shape[1]
    recalled = np.take_along_axis(memory, random.integers(len(memory), size=shape), axis=0)
    is_adjusted = random.random(shape) < _PITCH_RATE
    adjusted = recalled + is_adjusted * random.uniform(-_BANDWIDTH, _BANDWIDTH, shape)
    is_recalled = random.random(shape) < _CONSIDERATION_RATE
    return np.where(is_recalled, adjusted.clip(0, 1), random.random(shape))
