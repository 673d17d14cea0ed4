"""The metrics, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.cli import idsctl, reported
from support.toy_data import toy_table

from idsctl.evaluation.metrics import MetricsAccumulator


def by_scikit_learn(truth, flagged, scores):
    tn, fp, fn, tp = metrics.confusion_matrix(truth, flagged).ravel()
    return {
        "flows": len(truth),
        "errors": fp + fn,
        "true_positives": tp,
        "false_positives": fp,
        "false_negatives": fn,
        "true_negatives": tn,
        "accuracy": metrics.accuracy_score(truth, flagged),
        "precision": metrics.precision_score(truth, flagged),
        "recall": metrics.recall_score(truth, flagged),
        "f1": metrics.f1_score(truth, flagged),
        "mcc": metrics.matthews_corrcoef(truth, flagged),
        "detection_rate": tp / (tp + fn),
        "false_alarm_rate": fp / (fp + tn),
        "roc_auc": metrics.roc_auc_score(truth, scores),
        "pr_auc": metrics.average_precision_score(truth, scores),
    }


def test_every_measure_equals_scikit_learns(toy):
    table = toy_table(2000, seed=3)
    table.loc[:300, "label"] = toy_table(301, seed=4).label
    table.loc[:20, "label"] = None
    table.to_csv("noisy.csv", index=False)
    idsctl("detect", "noisy.csv", "-m", toy / "model.joblib")
    idsctl("vote", "noisy.detections.parquet")
    evaluation = reported("noisy.verdicts.parquet")["evaluation"]
    assert evaluation == reported("noisy.detections.parquet")["evaluation"]

    def expected(rows):
        measures = by_scikit_learn(rows.label != "benign", rows.attack, rows.score.astype("f4"))
        return pytest.approx(measures)

    verdicts = pd.read_parquet("noisy.verdicts.parquet").dropna(subset="label")
    detections = pd.read_parquet("noisy.detections.parquet").dropna(subset="label")
    assert evaluation["metrics"] == expected(verdicts)
    assert evaluation["controllers"] == {
        c: expected(it) for c, it in detections.groupby("controller")
    }

    classes = metrics.classification_report(verdicts.label, verdicts.predicted, output_dict=True)
    assert evaluation["class_accuracy"] == pytest.approx(classes["accuracy"])
    for name, rows in verdicts.groupby("label"):
        ours = evaluation["classes"][name]
        assert [ours[each] for each in ("precision", "recall", "f1", "flows")] == pytest.approx(
            [*classes[name].values()]
        )
        assert evaluation["confusion"][name] == rows.predicted.value_counts().to_dict()


def test_areas_stay_close_when_there_are_too_many_scores_to_keep():
    random = np.random.default_rng(0)
    scores = random.random(600_000)
    truth, outcomes = random.random(600_000) < scores, MetricsAccumulator()
    for rows in np.split(np.arange(600_000), 6):
        outcomes.add(truth[rows], scores[rows] > 0.5, scores[rows])
    expected = by_scikit_learn(truth, scores > 0.5, scores)
    assert vars(outcomes.metrics()) == pytest.approx(expected, abs=1e-4)


def test_the_curves_are_points_of_scikit_learns():
    random = np.random.default_rng(1)
    scores = random.random(20_000).astype("f4")
    truth, outcomes = random.random(20_000) < scores**3, MetricsAccumulator()
    outcomes.add(truth, scores > 0.5, scores)
    curves = outcomes.curves()
    alarms, caught, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    assert {*zip(curves.false_alarm_rate, curves.recall, strict=True)} <= {
        *zip(alarms.round(8), caught.round(8), strict=True)
    }
    area = np.trapezoid(curves.recall, curves.false_alarm_rate)
    assert area == pytest.approx(outcomes.metrics().roc_auc, abs=0.002)


def test_a_measure_without_meaning_is_null(toy):
    toy_table().query("label == 'normal'").to_csv("calm.csv", index=False)
    idsctl("detect", "calm.csv", "-m", toy / "model.joblib")
    measures = reported("calm.detections.parquet")["evaluation"]["metrics"]
    assert measures["recall"] is measures["roc_auc"] is measures["mcc"] is None
    assert "no attacks in" in idsctl("report", "calm.detections.parquet").stdout
