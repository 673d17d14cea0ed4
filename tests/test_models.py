"""One contract for every kind of model, then what is particular to trees."""

import contextlib
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import xgboost
from conftest import ROOT, idsctl, reported, toy_table
from pandas.testing import assert_frame_equal
from training import detected, train

from idsctl.artifacts.files import InputFile
from idsctl.flows import shelf
from idsctl.flows.encoding import MISSING, Encoding
from idsctl.models import boosting, learning
from idsctl.models.forests import to_explainer, to_forest, trees_of
from idsctl.models.model import read_model
from idsctl.models.predictors import Scale, Trees
from idsctl.models.registry import MODELS
from idsctl.models.runtimes.network import judged
from idsctl.models.runtimes.scaling import Scaler


def trained_through_odd_values(kind, output):
    table = toy_table().assign(absent=np.nan)
    table.loc[:30, "noise"] = np.resize([np.nan, np.inf, -1e300], 31)
    table.loc[:30, "service"] = None
    table.loc[40, "label"] = "rare"
    table.loc[41, "label"] = None
    table.to_csv("odd.csv", index=False)
    return train(kind, "odd.csv", output)


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("model")):
        return trained_through_odd_values(request.param, "model")


def test_it_names_the_classes_of_unseen_flows(model):
    if MODELS[joblib.load(model)["model"]].needs_attacks:
        detections = detected(toy_table(seed=5), model)
        names = detections.label
    else:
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


@pytest.mark.parametrize("kind", MODELS)
def test_each_member_of_a_committee_has_its_own_seed_and_stores_what_it_learned(
    toy, kind, monkeypatch
):
    learned, finish = [], learning.Trainer.finish

    def watched(trainer, network, history=None, logits=None):
        rows = torch.arange(len(trainer.inputs))
        network.eval()
        with torch.no_grad():
            trained = logits(rows) if logits else network(trainer.inputs)
        learned.append((trainer._task, judged(trained.cpu().numpy(), 1)[0]))
        return finish(trainer, network, history, logits)

    monkeypatch.setattr(learning.Trainer, "finish", watched)
    idsctl("partition", "--simulate", "--controllers", 2)
    options = ["--partition", "subnets.parquet", "--features", toy / "features.parquet"]
    options += ["--epochs", 1] * MODELS[kind].is_network
    _, model = read_model(InputFile(str(train(kind, toy / "flows.parquet", "m", *options))))

    assert model.members[0].predictor != model.members[1].predictor
    assert len(learned) == (2 if "epochs" in MODELS[kind].options else 0)
    for member, (task, scores) in zip(model.members, learned, strict=False):
        rows = np.vstack([task.training.features(), task.held_out.features()])
        stored, _ = member.predictor.scorer(len(model.features), 3).judge(rows, 0.5)
        np.testing.assert_allclose(stored, scores, atol=1e-3)


@pytest.mark.parametrize("kind", MODELS)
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


@pytest.mark.parametrize(
    ("kind", "options", "reads_all"),
    [
        ("trees", [], False),
        ("pcnn", ["--branch", "vector"], False),
        ("pcnn", ["--branch", "matrix", "--scaling", "min-max"], True),
    ],
)
def test_only_the_matrix_branch_reads_unselected_features(toy, kind, options, reads_all):
    features = pd.read_parquet(toy / "features.parquet")
    assert not features.selected.all()
    options = [*options, "--features", toy / "features.parquet"]
    model = joblib.load(train(kind, toy / "flows.parquet", "m", *options))
    assert model["features"] == features.feature[features.selected | reads_all].tolist()
    assert model["validation"]["metrics"]["accuracy"] > 0.8


def test_training_stops_early_when_there_is_nothing_to_learn():
    toy_table().assign(label=toy_table(seed=9).label).to_csv("noise.csv", index=False)
    for kind, most in (("trees", 200), ("pcnn", 20)):
        idsctl("train", "noise.csv", "--model", kind, "-o", "m")
        assert len(joblib.load("m")["members"][0]["history"]["curves"][0]["held_out"]) < most


def test_the_device_is_used_or_clearly_refused(toy):
    line = ["train", toy / "flows.parquet", "--model", "pcnn", "--device", "cuda", "--json"]
    if torch.cuda.is_available():
        assert idsctl(*line).json["validation"]["metrics"]["accuracy"] > 0.95
    else:
        assert "no GPU" in idsctl(*line, status=1).stderr


def test_nominal_values_become_their_rank_by_ascending_frequency():
    encoding = Encoding.fit(pa.table({"service": [*"bbbaccc", "c", None]}), ["service"])
    matrix = encoding.matrix(pa.table({"service": ["a", "B", "c", "unseen", None]}))
    assert matrix.ravel().tolist() == [1, 2, 3, 0, 0]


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

    trees, names = trees_of(detector, columns), trees_of(namer, columns)
    stored = Trees(to_forest(trees), to_forest(names, 3), [1, 2, 3], to_explainer(trees, rows[0]))
    scores, named = stored.scorer(6, 4).judge(rows, 0.6)
    np.testing.assert_allclose(scores, detector.predict(matrix), atol=1e-6)
    assert (named == np.where(scores >= 0.6, 1 + namer.predict(matrix).argmax(1), 0)).all()


def test_a_network_scales_features_as_numpy_interpolates():
    random = np.random.default_rng(0)
    knots = [np.sort(random.normal(size=(2, count))) for count in (1, 2, 7, 255, 256)]
    values = random.normal(size=(700, len(knots))).astype(np.float32)
    values[0], values[1] = MISSING, 1e38
    scaled = Scaler([Scale(*each.tolist()) for each in knots])(values)
    expected = [np.interp(column, *own) for column, own in zip(values.T, knots, strict=True)]
    np.testing.assert_allclose(scaled.T, expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["trees", "baseline"])
def test_flows_in_many_pieces_train_the_model_that_one_piece_does(kind, monkeypatch):
    table = toy_table().round(1)  # Few enough values for every one to get its own bin.
    for first in range(0, len(table), 100):
        table[first : first + 100].to_csv(f"part{first}.csv", index=False)
    line = ["train", *sorted(Path().glob("part*")), "--model", kind, "-o"]
    idsctl(*line, "whole")
    for module in (shelf, boosting):
        monkeypatch.setattr(module, "PIECE_ROWS", 70)
    idsctl(*line, "pieces")
    assert joblib.load("pieces") == joblib.load("whole")


def test_folds_judge_every_flow_once_by_each_controller_in_order(toy):
    line = ["--partition", toy / "subnets.parquet", "--folds", 3, "--predictions", "oof.parquet"]
    summary = idsctl("train", toy / "flows.parquet", *line, "--json").json
    idsctl("vote", "oof.parquet")
    verdicts = pd.read_parquet("oof.verdicts.parquet")
    columns = ["flow_id", "label"]
    assert_frame_equal(verdicts[columns], pd.read_parquet(toy / "flows.parquet")[columns])
    assert (verdicts.votes == 3).all()
    folds = summary["cross_validation"]
    assert reported("oof.verdicts.parquet")["evaluation"] == folds | {"pooled": None}
    assert folds["pooled"]["errors"] == folds["controllers"]["c1"]["errors"]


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


def test_a_result_on_held_out_rows_is_called_validation(toy):
    shown = idsctl("report", toy / "model.joblib").stdout
    assert "Held out for validation" in shown
    assert "also stopped training and set the threshold" in " ".join(shown.split())
    assert not re.search(r"\btest(ed)?\b", shown + idsctl("train", "--help").stdout)


def test_no_false_alarm_rate_is_promised_from_the_training_rows():
    table = toy_table()
    few = table[table.label == "normal"].head(9)
    pd.concat([few, table[table.label != "normal"]]).to_csv("few.csv", index=False)
    shown = idsctl("train", "few.csv").stderr
    assert "false alarms are not measured" in shown
    assert "per million" not in shown


def test_nominal_values_match_in_any_case_but_not_in_another_notation(toy):
    table, model = toy_table(), toy / "model.joblib"
    shouted = table.assign(service=table.service.str.upper())
    assert detected(shouted, model).score.equals(detected(table, model).score)
    table.assign(service=80).to_csv("ports.csv", index=False)
    assert "such as 80" in idsctl("detect", "ports.csv", "-m", model, status=1).stderr


def test_detections_keep_identity_columns_however_they_are_spelt(toy):
    table = toy_table().assign(**{"Src IP": "10.0.0.1", "DST-IP": "10.0.0.2"})
    detections = detected(table, toy / "model.joblib")
    assert {*detections.src_ip, *detections.dst_ip} == {"10.0.0.1", "10.0.0.2"}


def test_copies_of_a_row_cannot_teach_its_label_across_a_split():
    noise = toy_table(300).assign(label=np.random.default_rng(0).choice(["normal", "x"], 300))
    pd.concat([noise] * 8).to_csv("copies.csv", index=False)
    summary = idsctl("train", "copies.csv", "--folds", 3, "--json").json
    assert summary["cross_validation"]["metrics"]["accuracy"] < 0.62
    assert summary["validation"]["metrics"]["accuracy"] < 0.8
