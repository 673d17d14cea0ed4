"""What is particular to boosted trees."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from support.cli import idsctl
from support.models import detected, train
from support.toy_data import toy_table

from idsctl.models.predictors import Trees
from idsctl.models.trees.export import parse_trees, to_explainer, to_forest


def test_a_class_of_three_rows_is_learned_and_upsets_no_other():
    table = toy_table(3000)
    table.loc[:2, ["hops", "label"]] = [40, "rare"]
    table.to_csv("rare.csv", index=False)
    detections = detected(table, train("trees", "rare.csv", "m"))
    assert detections.predicted[:3].tolist() == ["rare"] * 3
    assert (detections.predicted == detections.label).mean() > 0.995


def test_binary_models_say_attack_and_keep_the_true_labels(toy):
    detections = detected(toy_table(), train("trees", toy / "flows.parquet", "m", "--binary"))
    assert {*detections.predicted} == {"benign", "attack"}
    assert {*detections.label} == {"benign", "flood", "probe"}


def test_the_stored_trees_give_xgboosts_scores():
    random = np.random.default_rng(0)
    rows = random.integers(-9, 9, (3000, 6)).astype(np.float32)  # Many lie exactly on a split.
    columns, classes = [4, 0, 2], random.integers(0, 3, 3000)
    matrix = xgboost.DMatrix(rows[:, columns], classes)
    shape = {
        "max_leaves": 32,
        "max_depth": 0,
        "grow_policy": "lossguide",
        "base_score": 0.5,
        "nthread": 1,
    }
    namer = xgboost.train(shape | {"objective": "multi:softprob", "num_class": 3}, matrix, 9)
    matrix.set_label(classes > 0)
    detector = xgboost.train(shape | {"objective": "binary:logistic"}, matrix, 40)

    trees, names = parse_trees(detector, columns), parse_trees(namer, columns)
    stored = Trees(to_forest(trees), to_forest(names, 3), [1, 2, 3], to_explainer(trees, rows[0]))
    scores, named = stored.scorer(6, 4).predict(rows, 0.6)
    np.testing.assert_allclose(scores, detector.predict(matrix), atol=1e-6)
    assert (named == np.where(scores >= 0.6, 1 + namer.predict(matrix).argmax(1), 0)).all()


@pytest.mark.parametrize("seed", range(12))
def test_a_flood_of_identical_rows_is_always_learned(seed):
    table = toy_table(300).replace({"label": {"probe": "flood"}})
    flood = table[table.label == "normal"].head(1).assign(hops=99, label="flood")
    pd.concat([table, *[flood] * 500]).to_csv("flood.csv", index=False)
    idsctl("train", "flood.csv", "--seed", seed)
    assert detected(flood, "flood.trees.joblib").attack.all()


def test_a_table_of_few_patterns_is_learned_whole_and_called_unvalidated():
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "label": ["normal"] * 3 + ["x"]})
    pd.concat([table] * 50).to_csv("few.csv", index=False)
    assert "not been validated" in idsctl("train", "few.csv").stderr
    assert detected(table, "few.trees.joblib").attack.tolist() == [False, False, False, True]
