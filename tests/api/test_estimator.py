"""FlowClassifier: scikit-learn's contract, and agreement with `train` and `detect`."""

import pickle
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support.cli import idsctl
from support.models import detected, small_vgg
from support.toy_data import toy_table

from idsctl import FlowClassifier, InputError, TrainingError, UsageError, load_model, prepare
from idsctl.models.registry import MODELS, ModelSettings


def split(table):
    return table.drop(columns="label"), table.label


def quick(kind, **options):
    if kind == "vgg-lstm":
        small_vgg()
    return FlowClassifier(kind, epochs=1, backbone="vgg.safetensors", image_size=8, **options)


@pytest.fixture(scope="module")
def fitted():
    return FlowClassifier().fit(*split(toy_table()))


@estimator_checks.parametrize_with_checks([FlowClassifier()])
def test_it_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_a_baseline_passes_the_checks_that_have_ten_benign_rows_and_need_no_attack_learned():
    results = estimator_checks.check_estimator(
        FlowClassifier("baseline"), on_fail=None, on_skip=None
    )
    failed = [it for it in results if it["status"] == "failed"]
    unexplained = {it["check_name"] for it in failed if "too few flows" not in str(it["exception"])}
    assert unexplained == {"check_classifiers_train"}
    assert len(failed) < len(results) / 3


def test_it_checks_column_names_as_scikit_learn_does():
    estimator_checks.check_dataframe_column_names_consistency("FlowClassifier", FlowClassifier())


def test_its_defaults_are_those_of_train():
    parameters = FlowClassifier().get_params()
    parameters |= {"seed": parameters["random_state"], "jobs": parameters["n_jobs"]}
    settings = asdict(ModelSettings())
    del settings["training"]  # It needs a partition.
    assert {name: parameters[name] for name in settings} == settings


@pytest.mark.parametrize(
    "kind",
    [pytest.param(it, marks=[pytest.mark.slow] * MODELS[it].is_neural) for it in MODELS],
)
def test_every_kind_fits_predicts_and_pickles_in_silence(kind, capfd):
    rate = None if MODELS[kind].needs_attacks else 0.01
    classifier = quick(kind, false_alarm_rate=rate).fit(*split(toy_table()))
    x, y = split(toy_table(seed=5))
    predicted, probabilities = classifier.predict(x), classifier.predict_proba(x)
    expected = y if MODELS[kind].needs_attacks else y.replace("probe", "flood")
    assert (predicted == expected).mean() > 0.9
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (classifier.classes_[probabilities.argmax(axis=1)] == predicted).all()
    assert classifier.feature_importances_.sum() == pytest.approx(1)
    assert (pickle.loads(pickle.dumps(classifier)).predict_proba(x) == probabilities).all()
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [it for it in MODELS if MODELS[it].is_neural])
def test_a_neural_network_fits_ten_rows(kind):
    x, y = np.random.default_rng(0).random((10, 1)), np.arange(10) % 2
    assert quick(kind).fit(x, y).predict_proba(x).shape == (10, 2)


def test_it_gives_the_scores_and_classes_of_train_and_detect():
    def noisy(seed):
        table, random = toy_table(1500, seed), np.random.default_rng(seed)
        return table.assign(size=table["size"] * random.lognormal(0, 3, len(table)), errors=0.0)

    noisy(0).to_parquet("t.parquet")
    idsctl("train", "t.parquet", "--seed", 3, "-o", "m")
    detections = detected(noisy(1), "m", "--false-alarm-rate", 0.1)
    classifier = FlowClassifier(random_state=3, false_alarm_rate=0.1).fit(*split(noisy(0)))
    x, _ = split(noisy(1))
    assert classifier.predict(x).tolist() == [
        "normal" if name == "benign" else name for name in detections.predicted
    ]

    def odds(probability):
        return probability / (1 - probability)

    attack = 1 - classifier.predict_proba(x)[:, [*classifier.classes_].index("normal")]
    assert detections.threshold[0] != 0.5
    expected = odds(detections.score) / odds(detections.threshold)
    np.testing.assert_allclose(odds(attack), expected, rtol=1e-5)


@pytest.mark.slow
def test_prepared_flows_train_the_model_that_the_command_does(site):
    flows = prepare(site / "monday.pcap", labels=site / "monday.csv")
    later = prepare(site / "tuesday.pcap")
    classifier = FlowClassifier().fit(flows, flows.label)
    assert {"flow_id", "start", "src_ip", "src_port", "label"}.isdisjoint(classifier.features_)
    detections = pd.read_parquet(site / "tuesday.detections.parquet")
    assert classifier.predict(later).tolist() == detections.predicted.tolist()
    importances = pd.Series(classifier.feature_importances_, flows.columns)
    expected = load_model(site / "model.joblib").feature_importances
    assert importances[expected.index].tolist() == expected.tolist()

    later.attrs["idsctl"] = {"profile": "cic-legacy"}
    with pytest.raises(InputError, match="cic-legacy profile"):
        classifier.predict(later)


def test_identifiers_labels_and_excluded_columns_are_never_features():
    table = toy_table().rename(columns={"label": "Label"})
    table = table.assign(flow_id=7, src_ip="10.0.0.1", seen=pd.Timestamp(0), copy=table.Label)
    classifier = FlowClassifier(exclude=["hops"]).fit(table, table.Label)
    assert classifier.features_ == ["size", "errors", "noise", "service"]
    importances = pd.Series(classifier.feature_importances_, classifier.feature_names_in_)
    assert {*importances.nlargest(2).index} == {"size", "errors"}
    assert not importances.drop(classifier.features_).any()
    with pytest.raises(UsageError, match="no such column"):
        FlowClassifier(exclude="absent").fit(table, table.Label)
    with pytest.raises(TrainingError, match="no column can serve"):
        FlowClassifier().fit(table[["Label"]], table.Label)


def test_every_column_of_an_array_is_a_feature():
    x = np.arange(100.0)[:, None]
    assert FlowClassifier().fit(x, x[:, 0] > 50).features_ == ["x0"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype({"service": "category", "hops": "Int64"}),
        lambda x: x.astype(object),
        lambda x: x.assign(up=True, mixed=[1, "a"] * 300, none=None, Size=x.noise),
        lambda x: x.to_numpy(),
        lambda x: x.to_numpy().tolist(),
        lambda x: pytest.importorskip("polars").from_pandas(x),
    ],
    ids=["categories", "objects", "odd columns", "array", "lists", "polars"],
)
def test_it_takes_text_and_missing_values_in_any_container(convert):
    x, _ = split(toy_table())
    y = (x.service == "mqtt") | (x.errors > 4)
    x.loc[:20, ["noise", "service"]] = None
    assert FlowClassifier().fit(convert(x), y).score(convert(x), y) > 0.98


@pytest.mark.parametrize(
    ("labels", "benign", "expected"),
    [
        (["BENIGN", "Attack"], None, "BENIGN"),
        ([0, -1], None, 0),
        ([False, True], None, False),
        ([0.0, 1.0], None, 0.0),
        (["fine", "wrong"], None, "fine"),
        (["fine", "bad"], "Fine", "fine"),
        ([1, 0], 1, 1),
    ],
)
def test_it_finds_the_benign_class_and_predicts_ys_own_values(labels, benign, expected):
    x, y = split(toy_table(100))
    y = np.where(y == "normal", *labels)
    classifier = FlowClassifier(benign=benign).fit(x, y)
    assert classifier.benign_class_ == expected
    assert classifier.predict(x).dtype == y.dtype
    assert classifier.score(x, y) > 0.95


def test_classes_that_the_model_merges_take_their_commonest_label():
    x, y = split(toy_table())
    y = y.mask((y == "normal") & (x.hops == 1), "BENIGN")
    assert {*FlowClassifier(binary=True).fit(x, y).predict(x)} == {"normal", "flood"}


def test_a_baseline_learns_from_the_benign_rows_or_without_y_from_all():
    x, y = split(toy_table())
    with_y = FlowClassifier("baseline").fit(x, y != "normal")
    without = FlowClassifier("baseline").fit(x[y == "normal"])
    assert without.classes_.tolist() == ["anomaly", "benign"]
    assert (with_y.predict_proba(x) == without.predict_proba(x)[:, ::-1]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "forest"}, "model: 'forest' is not one of trees"),
        ({"epochs": 0}, "epochs: 0 is less than 1"),
        ({"false_alarm_rate": 2}, "not a share below 1"),
        ({"benign": "fine"}, "not among the labels"),
        ({"benign": ["flood", "probe"]}, "every class in y is benign"),
        ({"model": "escnn", "tune": True, "dense": True}, "cannot go with dense"),
    ],
)
def test_bad_parameters_are_refused_by_fit(options, message):
    with pytest.raises(ValueError, match=message):
        FlowClassifier(**options).fit(*split(toy_table(100)))


def test_text_where_the_model_learned_numbers_is_refused(fitted):
    with pytest.raises(InputError, match="needs numbers in errors"):
        fitted.predict(split(toy_table(20))[0].assign(errors="many"))


def test_a_backbone_is_downloaded_only_when_asked(monkeypatch):
    asked = []

    def download(name, file):
        asked.append(name)
        raise OSError("offline")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *given: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(InputError, match="download=True"):
        FlowClassifier("vgg-lstm").fit(*split(toy_table(100)))
    assert not asked
    with pytest.raises(InputError, match="offline"):
        FlowClassifier("vgg-lstm", download=True).fit(*split(toy_table(100)))
    assert asked == [ModelSettings().backbone]


def test_it_runs_in_cross_validation_a_pipeline_and_a_grid_search(fitted):
    x, y = split(toy_table(300))
    assert cross_val_score(clone(fitted), x, y, cv=2, scoring="roc_auc_ovr").min() > 0.95
    pipeline = make_pipeline(SimpleImputer(), FlowClassifier())
    grid = {"flowclassifier__model": ["baseline", "trees"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    assert search.fit(x.drop(columns="service"), y).best_estimator_[-1].model == "trees"


def test_a_class_called_attack_is_never_guessed_to_be_benign():
    table = toy_table()
    y = np.where(table.pop("label") == "normal", "clean", "attack")
    with pytest.warns(UserWarning, match="clean is taken for normal"):
        assert FlowClassifier().fit(table, y).benign_class_ == "clean"
