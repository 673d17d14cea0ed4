"""What a command imports, and which package may import which."""

import re
import sys

import pytest
from support.cli import shell
from support.paths import ROOT


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy pyarrow numba"),
        ("detect {toy}/test.csv -m {toy}/model.joblib", "torch sklearn xgboost distributed"),
        ("vote {toy}/detections.parquet", "torch sklearn numba"),
        ("report {toy}/model.joblib {toy}/verdicts.parquet", "torch sklearn numba"),
    ],
)
def test_commands_import_only_what_they_need(toy, line, unwanted):
    log = shell(f"{sys.executable} -X importtime -m idsctl {line.format(toy=toy)}").stderr
    imported = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "typer" in imported
    assert not imported & {*unwanted.split()}


def test_imports_point_down_the_layers_only():
    layers = "cli cron reports incidents blocking training detection selection models evaluation"
    layers = [*layers.split(), "network", "inputs", "flows", "artifacts", "pools"]
    for depth, layer in enumerate(layers):
        for file in (ROOT / "src/idsctl" / layer).rglob("*.py"):
            imported = set(re.findall(r"from idsctl\.(\w+)", file.read_text()))
            assert not imported & {*layers[:depth]}, file
