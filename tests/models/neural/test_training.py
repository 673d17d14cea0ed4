"""What the neural networks share: their inputs, their scaling and the device."""

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from support.cli import idsctl
from support.models import train

from idsctl.features.encoding import MISSING
from idsctl.models.inference.scaling import Scaler
from idsctl.models.neural import trainer
from idsctl.models.neural.optimizer import LocalOptimizer
from idsctl.models.predictors import FeatureScale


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


def test_cuda_is_refused_without_a_gpu(toy, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    line = ["train", toy / "flows.parquet", "--model", "pcnn", "--device", "cuda"]
    assert "no GPU" in idsctl(*line, status=1).stderr


@pytest.mark.parametrize(
    ("wanted", "has_gpu", "chosen"),
    [("auto", False, "cpu"), ("auto", True, "cuda"), ("cpu", True, "cpu"), ("cuda", True, "cuda")],
)
def test_a_gpu_is_chosen_unless_there_is_none_or_the_cpu_is_asked_for(
    wanted, has_gpu, chosen, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert trainer._choose_device(wanted).type == chosen


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_network_learns_on_the_device_that_was_asked_for(toy, device, monkeypatch):
    used, step = set(), LocalOptimizer.step

    def watched(optimizer, inputs, classes):
        used.update(each.device.type for each in (inputs, *optimizer.network.parameters()))
        return step(optimizer, inputs, classes)

    monkeypatch.setattr(LocalOptimizer, "step", watched)
    line = ["train", toy / "flows.parquet", "--model", "pcnn", "--device", device, "--json"]
    assert idsctl(*line).json["validation"]["metrics"]["accuracy"] > 0.95
    assert used == {device}


def test_a_network_scales_features_as_numpy_interpolates():
    random = np.random.default_rng(0)
    knots = [np.sort(random.normal(size=(2, count))) for count in (1, 2, 7, 255, 256)]
    values = random.normal(size=(700, len(knots))).astype(np.float32)
    values[0], values[1] = MISSING, 1e38
    scaled = Scaler([FeatureScale(*each.tolist()) for each in knots])(values)
    expected = [np.interp(column, *own) for column, own in zip(values.T, knots, strict=True)]
    np.testing.assert_allclose(scaled.T, expected, atol=1e-6)
