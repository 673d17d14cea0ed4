"""Feature importances: each feature's mean absolute attribution, as a share of the total.

The attributions are those that give an alert its reasons. So an importance says how much a feature
drives the attack score, and not how it helps to tell one attack from another.
"""

from collections.abc import Iterable

import numpy as np

from idsctl._internal.arrays import Array
from idsctl.models.predictors import Scorer

_ROWS_PER_SAMPLE = 1000


def feature_importances(
    scorers: Iterable[Scorer], samples: Iterable[Array], features: list[str]
) -> dict[str, float]:
    """Return each feature's share, largest first. All are 0 if no feature moves the score.

    `samples` are encoded rows in random order: benign flows, and any attacks. Each counts alike,
    however rare attacks are, and so does each scorer.
    """
    heads = [rows[:_ROWS_PER_SAMPLE, : len(features)] for rows in samples if len(rows)]
    totals = np.zeros(len(features))
    for scorer in scorers:
        for rows in heads:
            totals += np.abs(scorer.attributions(rows)).mean(axis=1, dtype=float)
    shares = totals / (totals.sum() or 1)
    return {features[at]: float(shares[at]) for at in np.argsort(-shares, kind="stable")}
