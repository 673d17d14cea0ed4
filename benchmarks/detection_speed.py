"""`detect` with `trees` beside an XGBoost script, and its kernel beside the libraries'."""

import timeit

import lightgbm
import numpy as np
import xgboost
from support.harness import PEERS, against, best, header, row, run, run_parts
from support.prepared_flows import CIC, TRAINING_ROWS, UNSW, accuracy, repeat, split
from support.public_tables import Sample

from idsctl.models.inference.trees import ForestRuntime
from idsctl.models.trees.export import parse_trees, to_forest

TREES, LEAVES = 300, 32


def trees() -> None:
    header("`detect`, `trees`", "idsctl", "Peak memory", "Peer", "Ratio", "Errors", "Peer's")
    for name, pattern in {"UNSW-NB15": UNSW, "CIC-IDS-2017 corrected": CIC}.items():
        split(pattern)
        run(f"idsctl train train --binary -o model; {PEERS} train train peer.ubj")
        repeat("test", 5_000_000, "large")
        for flows, size in (("test", "its test rows"), ("large", "5 M")):
            ours = best(f"idsctl detect {flows} -m model -o ours")
            theirs = best(f"{PEERS} detect {flows} peer.ubj theirs")
            errors = (f"{accuracy(each)[1]:,}" for each in ("ours", "theirs"))
            row(f"{name}, {size}", *against(ours, theirs), *errors)


def kernel() -> None:
    features, labels = Sample.read(UNSW).for_peers()
    order = np.random.default_rng(0).permutation(len(features))
    learned, scored = order[:TRAINING_ROWS], features[np.resize(order[TRAINING_ROWS:], 500_000)]
    rows = features[learned], labels.to_numpy()[learned] != "benign"
    shape = {"max_leaves": LEAVES, "max_depth": 0, "grow_policy": "lossguide", "base_score": 0.5}
    goal = {"objective": "binary:logistic", "eta": 0.1, "nthread": 1}
    booster = xgboost.train(shape | goal, xgboost.DMatrix(*rows), TREES)
    light = lightgbm.LGBMClassifier(n_estimators=TREES, num_leaves=LEAVES, n_jobs=1, verbose=-1)
    light.fit(*rows)
    width, by_feature = features.shape[1], np.ascontiguousarray(scored.T)
    ours = ForestRuntime(to_forest(parse_trees(booster, [*range(width)])), width)
    scorers = {
        "idsctl": lambda: ours(by_feature)[0],
        "XGBoost, the same trees": lambda: booster.inplace_predict(scored, predict_type="margin"),
        "LightGBM, as many": lambda: light.booster_.predict(scored, raw_score=True, num_threads=1),
    }
    np.testing.assert_allclose(*(each() for each in [*scorers.values()][:2]), atol=1e-4)
    seconds = {name: min(timeit.repeat(it, number=1, repeat=2)) for name, it in scorers.items()}
    header(f"{TREES} trees of {LEAVES} leaves, one thread", "Rows a second", "Its time over ours")
    for name, own in seconds.items():
        row(name, f"{len(scored) / own:,.0f}", f"{own / seconds['idsctl']:.1f}x")


PARTS = {"trees": trees, "kernel": kernel}

if __name__ == "__main__":
    run_parts(PARTS)
