"""Feature selection."""

from importlib import import_module
from itertools import islice, product

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import idsctl, reported, toy_table
from sklearn.tree import DecisionTreeClassifier

from idsctl.flows.examples import Examples
from idsctl.flows.origin import Origin
from idsctl.flows.shelf import Shelf
from idsctl.selection import trial_forest
from idsctl.selection.fitness import Fitness
from idsctl.selection.registry import METHODS, SearchSettings


def every_mask(features):
    return np.array(list(product([False, True], repeat=features)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", METHODS)
def test_a_search_finds_what_exhaustive_search_finds(method, seed):
    search = import_module(METHODS[method]).search
    random = np.random.default_rng(seed)
    weights = random.normal(size=(10, 10))

    def fitness(masks):
        return 100 + ((masks @ weights) * masks).sum(axis=1)

    history = [score for _, score in islice(search(fitness, 10, 30, random), 100)]
    assert history == sorted(history, reverse=True)
    assert history[-1] == pytest.approx(fitness(every_mask(10)).min())


def test_the_trial_tree_predicts_as_scikit_learns_does():
    random = np.random.default_rng(0)
    bins = random.integers(0, 6, (3, 6000)).astype(np.uint8)
    is_attack = (random.random(6000) < (bins[0] + bins[2]) / 10).astype(np.uint8)
    tree = DecisionTreeClassifier().fit(bins[[0, 2], :4000].T, is_attack[:4000])
    chances = trial_forest.predict(bins, is_attack, 4000, np.array([0, 2]), 1, 2)
    np.testing.assert_allclose(chances, tree.predict_proba(bins[[0, 2], 4000:].T)[:, 1])


def test_the_papers_fitness_is_equation_2():
    table = pa.Table.from_pandas(toy_table(3000).replace({"label": {"normal": "benign"}}))
    examples = Examples.of(
        "toy", Shelf.of(table.to_batches(), table.schema), Origin("table"), np.zeros(len(table))
    )
    fitness = Fitness(examples, SearchSettings(error_weight=0.8), np.random.default_rng(0))
    masks = every_mask(5)
    expected = [0.8 * fitness.error_rate(mask) + 0.2 * mask.sum() / 5 for mask in masks[1:]]
    assert fitness(masks).tolist() == pytest.approx([1, *expected])
    assert masks[fitness(masks).argmin()].tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("method", METHODS)
def test_select_keeps_what_matters_and_threads_change_nothing(method):
    toy_table(3000).to_csv("table.csv", index=False)
    first, second = (
        idsctl("select", "table.csv", "--method", method, "-j", n, "--json").json for n in (1, 3)
    )
    assert first == second
    features = pd.read_parquet("table.features.parquet")
    assert {"size", "errors"} <= {*features.feature[features.selected]} < {*features.feature}
    assert len(reported("table.features.parquet")["searches"][0]["history"]) == 50


def test_each_controller_trains_on_its_own_selection(toy):
    partition = ["--partition", toy / "subnets.parquet"]
    idsctl("select", toy / "flows.parquet", *partition, "--iterations", 1, "--population", 2)
    features = pd.read_parquet("flows.features.parquet")
    chosen = features[features.selected].groupby("controller").feature.agg(list).to_dict()
    assert len({*map(tuple, chosen.values())}) > 1

    line = ["train", toy / "flows.parquet", "--features", "flows.features.parquet", "-o", "m"]
    assert "same --partition" in idsctl(*line, status=1).stderr
    idsctl(*line, *partition)
    assert {each["controller"]: each["selected"] for each in joblib.load("m")["members"]} == chosen
