"""What the neural networks share: their inputs, their scaling and the device."""

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from support.cli import idsctl
from support.models import train

from idsctl.flows.encoding import MISSING
from idsctl.models.predictors import Scale
from idsctl.models.runtimes.scaling import Scaler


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


def test_the_device_is_used_or_clearly_refused(toy):
    line = ["train", toy / "flows.parquet", "--model", "pcnn", "--device", "cuda", "--json"]
    if torch.cuda.is_available():
        assert idsctl(*line).json["validation"]["metrics"]["accuracy"] > 0.95
    else:
        assert "no GPU" in idsctl(*line, status=1).stderr


def test_a_network_scales_features_as_numpy_interpolates():
    random = np.random.default_rng(0)
    knots = [np.sort(random.normal(size=(2, count))) for count in (1, 2, 7, 255, 256)]
    values = random.normal(size=(700, len(knots))).astype(np.float32)
    values[0], values[1] = MISSING, 1e38
    scaled = Scaler([Scale(*each.tolist()) for each in knots])(values)
    expected = [np.interp(column, *own) for column, own in zip(values.T, knots, strict=True)]
    np.testing.assert_allclose(scaled.T, expected, atol=1e-6)
