"""The majority vote, by which verdicts, drift and recalibration all decide a flow."""

import numpy as np

from idsctl._internal.arrays import Array


def normalize(scores: Array, thresholds: Array) -> Array:
    """Stretch each voter's scores so that its threshold lies at one half."""
    room = np.where(scores < thresholds, thresholds, 1 - thresholds)
    relative = 0.5 + 0.5 * (scores - thresholds) / np.maximum(room, np.finfo(float).tiny)
    bounded: Array = np.fmin(np.fmax(relative, 0), 1)  # No voter can buy more than its share.
    return bounded


def majority(flagged: Array, scores: Array, weights: Array, starts: Array) -> tuple[Array, Array]:
    """Return each flow's mean score, and whether most of the weight flags it.

    The arrays have one entry for each vote, and `starts` gives each flow's first vote. The scores
    are normalized, and their mean breaks a tie.
    """
    weight = np.add.reduceat(weights, starts)
    score = np.add.reduceat(weights * scores, starts) / weight
    lead = 2 * np.add.reduceat(weights * flagged, starts) - weight
    return score, np.where(np.abs(lead) < 1e-9, score >= 0.5, lead > 0)


def majority_of_scores(scores: Array, thresholds: Array, votes: Array) -> Array:
    """Return whether each flow is flagged, given `scores` of shape (flows, voters).

    `votes` is a mask of the same shape, which marks the voters on each flow's route.
    """
    starts = np.arange(len(scores)) * len(thresholds)
    flagged, normalized = scores >= thresholds, normalize(scores, thresholds)
    return majority(flagged.ravel(), normalized.ravel(), votes.ravel().astype(float), starts)[1]
