"""One contract for every kind of model."""

import contextlib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support.cli import idsctl, reported
from support.models import detected, train
from support.paths import ROOT
from support.toy_data import toy_table

from idsctl.features import compressed_table
from idsctl.files.input import InputFile
from idsctl.models.inference.onnx import predict_from_logits
from idsctl.models.model import read_model
from idsctl.models.neural import trainer
from idsctl.models.registry import MODELS
from idsctl.models.trees import boosting

EACH_KIND = [
    pytest.param(name, marks=[pytest.mark.slow] * kind.is_neural) for name, kind in MODELS.items()
]


def trained_through_odd_values(kind, output):
    table = toy_table().assign(absent=np.nan)
    table.loc[:30, "noise"] = np.resize([np.nan, np.inf, -1e300], 31)
    table.loc[:30, "service"] = None
    table.loc[40, "label"] = "rare"
    table.loc[41, "label"] = None
    table.to_csv("odd.csv", index=False)
    return train(kind, "odd.csv", output)


@pytest.fixture(scope="module", params=EACH_KIND)
def model(request, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("model")):
        return trained_through_odd_values(request.param, "model")


def test_it_names_the_classes_of_unseen_flows(model):
    if MODELS[joblib.load(model)["model"]].needs_attacks:
        detections = detected(toy_table(seed=5), model)
        names = detections.label
    else:
        # The odd benign rows alone use up the default budget, which test_baseline.py checks.
        detections = detected(toy_table(seed=5), model, "--false-alarm-rate", 0.01)
        names = detections.label.where(detections.label == "benign", "anomaly")
    assert (detections.predicted == names).mean() > 0.9
    assert detections.attack.equals(detections.score >= detections.threshold)
    assert detections.attack.equals(detections.predicted != "benign")


def test_each_alert_names_first_the_feature_that_made_it_one(model):
    detections = detected(toy_table(seed=5), model)
    assert detections.reasons.notna().equals(detections.attack)
    alerts = detections[detections.attack & (detections.label != "benign")]
    causes = alerts.label.map({"flood": "size", "probe": "errors"})
    assert (alerts.reasons.str.split().str[0] == causes).mean() > 0.95


def test_the_report_ranks_the_features_by_importance(model):
    report = reported(model)
    shares = report["importances"]
    assert shares.keys() == {*report["features"]}
    assert [*shares.values()] == sorted(shares.values(), reverse=True)
    assert sum(shares.values()) == pytest.approx(1)
    if MODELS[report["model"]].needs_attacks:
        assert shares["size"] + shares["errors"] > 0.8
    text = " ".join(idsctl("report", model).stdout.split())
    assert f"by mean absolute attribution: {next(iter(shares))} (" in text
    assert "member" not in text
    assert "controller" not in text


def test_it_can_be_updated(model, toy):
    idsctl("train", "--update", model, toy / "test.csv", "-o", "new")
    old, new = (
        detected(toy_table(seed=5), each, "--false-alarm-rate", 0.01) for each in (model, "new")
    )
    assert new.score.equals(old.score)
    assert (new.attack == (new.label != "benign")).mean() > 0.9


def test_the_same_seed_gives_the_same_model(model):
    kind = joblib.load(model)["model"]
    assert joblib.load(trained_through_odd_values(kind, "again")) == joblib.load(model)


def ensemble_of_two(kind, toy):
    """It learns from few rows, since a network's step costs by the row."""
    toy_table(60).to_csv("few.csv", index=False)
    idsctl("partition", "--simulate", "--controllers", 2)
    options = ["--partition", "subnets.parquet", "--features", toy / "features.parquet"]
    return read_model(InputFile(str(train(kind, "few.csv", "m", *options))))[1]


@pytest.mark.parametrize("kind", [kind for kind in MODELS if not MODELS[kind].is_neural])
def test_each_member_of_an_ensemble_has_its_own_seed_and_ranks_attacks_first(toy, kind):
    first, second = ensemble_of_two(kind, toy).members
    assert first.predictor != second.predictor
    members = detected(toy_table(seed=5), "m").groupby("controller", observed=True)
    areas = [roc_auc_score(own.label != "benign", own.score) for _, own in members]
    assert len(areas) == 2
    assert min(areas) > 0.9


@pytest.mark.parametrize("kind", [kind for kind in MODELS if MODELS[kind].is_neural])
@pytest.mark.slow
def test_each_network_of_an_ensemble_has_its_own_seed_and_stores_what_it_learned(
    toy, kind, monkeypatch
):
    learned, finish = [], trainer.Trainer.finish

    def watched(trainer, network, log=None, logits=None):
        rows = torch.arange(len(trainer.inputs))
        network.eval()
        with torch.no_grad():
            trained = logits(rows) if logits else network(trainer.inputs)
        learned.append((trainer._context, predict_from_logits(trained.cpu().numpy(), 1)[0]))
        return finish(trainer, network, log, logits)

    monkeypatch.setattr(trainer.Trainer, "finish", watched)
    model = ensemble_of_two(kind, toy)

    assert model.members[0].predictor != model.members[1].predictor
    for member, (context, scores) in zip(model.members, learned, strict=True):
        rows = np.vstack([context.training.features(), context.held_out.features()])
        stored, _ = member.predictor.scorer(len(model.features), 3).predict(rows, 0.5)
        np.testing.assert_allclose(stored, scores, atol=1e-3)


@pytest.mark.parametrize("kind", EACH_KIND)
def test_too_little_data_is_a_clear_error(kind):
    toy_table(6).to_csv("few.csv", index=False)
    assert "too few flows" in idsctl("train", "few.csv", "--model", kind, status=1).stderr


def test_the_file_holds_no_path_of_the_installation(model):
    assert str(ROOT).encode() not in model.read_bytes()
    assert b"site-packages" not in model.read_bytes()


def test_a_score_depends_on_no_other_row_and_no_column_order(model):
    table = toy_table(20_000, seed=6)
    scores = detected(table, model).score
    for rows in (slice(0, 1), slice(16_300, 16_700)):
        part = table[rows].iloc[:, ::-1].rename(columns=str.title).assign(extra="x")
        np.testing.assert_allclose(detected(part, model).score, scores[rows], atol=1e-6)


def test_odd_values_get_sane_scores(model):
    odd = [np.nan, np.inf, -np.inf, 1e300, -1e300, 0]
    table = pd.DataFrame(dict.fromkeys(["size", "errors", "noise", "hops"], odd))
    detections = detected(table.assign(service=["new", None, "7", "", "-", "dns"]), model)
    assert len(detections) == len(odd)
    assert detections.score.between(0, 1).all()


def test_it_trains_through_odd_values_and_a_class_of_one(model):
    report = reported(model)
    if MODELS[report["model"]].needs_attacks:
        assert report["classes"] == ["benign", "flood", "probe", "rare"]
        assert report["validation"]["metrics"]["accuracy"] > 0.9
    assert "absent" not in report["features"]


@pytest.mark.slow
def test_training_stops_early_when_there_is_nothing_to_learn():
    toy_table().assign(label=toy_table(seed=9).label).to_csv("noise.csv", index=False)
    for kind, most in (("trees", 200), ("pcnn", 20)):
        idsctl("train", "noise.csv", "--model", kind, "-o", "m")
        assert len(joblib.load("m")["members"][0]["history"]["curves"][0]["held_out"]) < most


@pytest.mark.parametrize("kind", ["trees", "baseline"])
def test_flows_in_many_pieces_train_the_model_that_one_piece_does(kind, monkeypatch):
    table = toy_table().round(1)  # Few enough values for every one to get its own bin.
    for first in range(0, len(table), 100):
        table[first : first + 100].to_csv(f"part{first}.csv", index=False)
    line = ["train", *sorted(Path().glob("part*")), "--model", kind, "-o"]
    idsctl(*line, "whole")
    for module in (compressed_table, boosting):
        monkeypatch.setattr(module, "PIECE_ROWS", 70)
    idsctl(*line, "pieces")
    assert joblib.load("pieces") == joblib.load("whole")
