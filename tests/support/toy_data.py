"""A small labelled table that every model can learn."""

import numpy as np
import pandas as pd


def toy_table(rows=600, seed=0):
    """Flows of three classes, told apart by `size` and `errors`; the rest is noise."""
    random = np.random.default_rng(seed)
    label = random.choice(["normal", "flood", "probe"], rows, p=[0.6, 0.25, 0.15])
    return pd.DataFrame(
        {
            "size": random.lognormal(np.where(label == "flood", 9, 4), 0.5).round(2),
            "errors": random.normal(np.where(label == "probe", 8, 0), 1).round(3),
            "noise": random.normal(size=rows).round(3),
            "hops": random.integers(1, 9, rows),
            "service": random.choice(["http", "dns", "mqtt"], rows, p=[0.5, 0.3, 0.2]),
            "label": label,
        }
    )
