"""Feature selection."""

from importlib import import_module
from itertools import islice, product
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeClassifier
from support.cli import idsctl, reported
from support.paths import ROOT
from support.toy_data import toy_table

from idsctl.feature_selection import proxy_forest, search
from idsctl.feature_selection.fitness import Fitness
from idsctl.feature_selection.registry import METHODS, SearchSettings
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.dataset import Dataset
from idsctl.flows.origin import FlowOrigin
from idsctl.training.ensemble import Ensemble

QUICK = ["--iterations", 2, "--population", 4]
FORMAT_1 = ROOT / "tests/fixtures/format-1"
UNRESERVED, SAME_FLOWS = "`select` did not reserve", "selected on these same flows"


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
    chances = proxy_forest.fit_predict(bins, is_attack, 4000, np.array([0, 2]), 1, 2)
    np.testing.assert_allclose(chances, tree.predict_proba(bins[[0, 2], 4000:].T)[:, 1])


def test_the_papers_fitness_is_equation_2():
    table = pa.Table.from_pandas(toy_table(3000).replace({"label": {"normal": "benign"}}))
    dataset = Dataset.of(
        "toy",
        CompressedTable.of(table.to_batches(), table.schema),
        FlowOrigin("table"),
        np.zeros(len(table)),
    )
    fitness = Fitness(dataset, SearchSettings(error_weight=0.8), np.random.default_rng(0))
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


@pytest.fixture
def watched(monkeypatch):
    """The flows that any search was given, and those that a model's result was measured on."""
    flows, validate = SimpleNamespace(searched=set(), validated=set()), Ensemble.validate

    def fitness(dataset, *rest):
        flows.searched |= {*dataset.flows["flow_id"].to_pylist()}
        return Fitness(dataset, *rest)

    def watched_validate(ensemble, table, jobs):
        flows.validated |= {*table["flow_id"].to_pylist()}
        return validate(ensemble, table, jobs)

    monkeypatch.setattr(search, "Fitness", fitness)
    monkeypatch.setattr(Ensemble, "validate", watched_validate)
    return flows


def assert_no_leak(watched, flows, selecting=(), training=()):
    idsctl("select", flows, *QUICK, *selecting, "-o", "features")
    result = idsctl("train", flows, "--features", "features", *training, "-o", "model")
    model, every = (
        reported("model"),
        len(watched.searched) + reported("features")["reserved"]["flows"],
    )
    assert every == len(pd.read_parquet(flows))
    assert len(watched.validated) == model["validation"]["metrics"]["flows"] > 0.05 * every
    assert watched.validated.isdisjoint(watched.searched)
    assert model["selection_leakage"] == "folds"
    assert "`select`" not in result.stderr


@pytest.mark.parametrize(
    ("selecting", "training"),
    [
        ("", ""),
        ("--method hs --error-weight 0.8", "--binary"),
        ("--seed 3", "--seed 4"),
        ("", "--binary --seed 4 --tune --trials 2"),
        ("--partition {toy}/subnets.parquet", "--partition {toy}/subnets.parquet"),
    ],
)
def test_train_validates_on_rows_that_select_never_saw(toy, watched, selecting, training):
    options = (each.format(toy=toy).split() for each in (selecting, training))
    assert_no_leak(watched, toy / "flows.parquet", *options)


@pytest.mark.parametrize(
    ("context", "training"),
    [
        ("--context", ""),
        ("--context", "--binary --seed 4"),
        ("--no-context", ""),
        pytest.param("--no-context", "--model escnn --epochs 1", marks=pytest.mark.slow),
    ],
)
def test_flows_that_may_be_split_by_time_are_reserved_too(site, watched, context, training):
    idsctl("prepare", site / "monday.pcap", "--labels", site / "monday.csv", context, "-o", "flows")
    assert_no_leak(watched, "flows", training=training.split())


def test_reserved_rows_are_found_in_the_raw_input_too(toy):
    idsctl("train", toy / "train.csv", "--features", toy / "features.parquet", "-o", "model")
    assert reported("model")["selection_leakage"] == "folds"


def assert_cautioned(model, caution):
    for form in ("text", "html"):
        assert caution in " ".join(idsctl("report", model, "--format", form).stdout.split())


@pytest.mark.parametrize("line", ["test.csv", "train.csv test.csv", "train.csv --model baseline"])
def test_a_model_says_when_its_validation_rows_were_not_reserved(toy, line):
    given = [toy / each if each.endswith(".csv") else each for each in line.split()]
    result = idsctl("train", *given, "--features", toy / "features.parquet", "-o", "model")
    assert UNRESERVED in result.stderr
    assert reported("model")["selection_leakage"] == "possible"
    assert_cautioned("model", UNRESERVED)


def test_format_1_reserved_no_rows(site):
    assert "No flows were reserved" in idsctl("report", FORMAT_1 / "features.parquet").stdout
    assert_cautioned(FORMAT_1 / "trees.joblib", UNRESERVED)
    assert reported(FORMAT_1 / "baseline.joblib")["selection_leakage"] == "none"
    labelled = [site / "monday.pcap", "--labels", site / "monday.csv", "--binary"]
    result = idsctl("train", *labelled, "--features", FORMAT_1 / "features.parquet")
    assert UNRESERVED in result.stderr


@pytest.mark.slow
def test_folds_on_the_selected_flows_carry_a_caution(toy):
    line = ["train", toy / "flows.parquet", "--folds", 2, "--predictions", "folds", "-o", "model"]
    assert SAME_FLOWS not in idsctl(*line).stderr
    assert reported("model")["selection_leakage"] == "none"
    idsctl(*line, "--features", toy / "features.parquet", "--quiet")
    idsctl("vote", "folds", "-o", "verdicts")
    for artifact in ("model", "folds", "verdicts"):
        assert_cautioned(artifact, SAME_FLOWS)


def test_a_binary_model_validates_on_attacks_that_are_each_too_rare_to_reserve():
    table = toy_table()
    table["label"] = table.label.where(
        table.label == "normal", "x" + (table.index // 8).astype(str)
    )
    table.to_csv("rare.csv", index=False)
    idsctl("select", "rare.csv", *QUICK, "-o", "features")
    model = idsctl("train", "rare.csv", "--features", "features", "--binary", "--json").json
    assert model["validation"]["metrics"]["recall"] is not None
    assert model["selection_leakage"] == "possible"
