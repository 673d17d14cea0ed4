"""What a command imports, and which package may import which."""

import re
import sys
import tomllib
from importlib.util import find_spec

import pytest
from support.cli import shell
from support.paths import ROOT

SOURCE = ROOT / "src/idsctl"


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy pyarrow numba polars pandas rich"),
        (
            "detect {toy}/test.csv -m {toy}/model.joblib",
            "torch sklearn xgboost distributed pandas.core",
        ),
        ("vote {toy}/detections.parquet", "torch sklearn numba pandas.core"),
        ("report {toy}/model.joblib {toy}/verdicts.parquet", "torch sklearn numba pandas.core"),
    ],
)
def test_commands_import_only_what_they_need(toy, line, unwanted):
    log = shell(f"{sys.executable} -X importtime -m idsctl {line.format(toy=toy)}").stderr
    imported = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "typer" in imported
    assert not imported & {*unwanted.split()}


def test_modules_that_registries_name_stay_within_the_layers():
    """import-linter cannot see a module that is imported by its name."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = enumerate(settings["contracts"][0]["layers"])
    depth = {name: number for number, layer in layers for name in layer.split(" | ")}
    named = [
        (file.relative_to(SOURCE).parts[0], module)
        for file in SOURCE.glob("*/**/*.py")
        for module in re.findall(r'(?<!b)"(idsctl(?:\.\w+){2,})"', file.read_text())
    ]
    assert len(named) > 15
    for package, module in named:
        assert find_spec(module)
        assert depth[module.split(".")[1]] >= depth[package], module
