"""Nominal values as numbers."""

import pyarrow as pa
from support.cli import idsctl
from support.models import detected
from support.toy_data import toy_table

from idsctl.features.encoding import Encoding


def test_nominal_values_become_their_rank_by_ascending_frequency():
    encoding = Encoding.fit(pa.table({"service": [*"bbbaccc", "c", None]}), ["service"])
    matrix = encoding.matrix(pa.table({"service": ["a", "B", "c", "unseen", None]}))
    assert matrix.ravel().tolist() == [1, 2, 3, 0, 0]


def test_nominal_values_match_in_any_case_but_not_in_another_notation(toy):
    table, model = toy_table(), toy / "model.joblib"
    shouted = table.assign(service=table.service.str.upper())
    assert detected(shouted, model).score.equals(detected(table, model).score)
    table.assign(service=80).to_csv("ports.csv", index=False)
    assert "such as 80" in idsctl("detect", "ports.csv", "-m", model, status=1).stderr
