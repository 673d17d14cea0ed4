"""Fixtures and hooks. Helpers are in the `support` package."""

import os
import shutil
from pathlib import Path

import iot_site
import pytest
from support.cli import idsctl
from support.overlapping_classes import blurred, saved
from support.paths import DATA
from support.requirements import lack
from support.toy_data import toy_table

from idsctl._internal.process import tune_memory

for variable in [*os.environ]:
    if variable.startswith("IDSCTL_") and variable != "IDSCTL_DATA":
        del os.environ[variable]
# The test processes already fill the cores.
os.environ["IDSCTL_JOBS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
tune_memory()


def pytest_collection_modifyitems(items):
    """Training comes first, so that one process compiles the meter while the other is busy."""
    first = ("test_hyperparameter_tuning", "test_neural_networks")
    items.sort(key=lambda item: item.path.stem not in first)


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        lack(f"no real data at {DATA}; set IDSCTL_DATA")
    return DATA


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A directory with one artifact of each kind, from the toy table and three controllers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("toy"))
        toy_table().to_csv("train.csv", index=False)
        toy_table(seed=1).to_csv("test.csv", index=False)
        idsctl("prepare", "train.csv", "-o", "flows.parquet")
        idsctl("select", "flows.parquet", "-o", "features.parquet", "--iterations", 5)
        idsctl("partition", "--simulate", "-o", "subnets.parquet")
        idsctl("train", "flows.parquet", "--partition", "subnets.parquet", "-o", "model.joblib")
        idsctl("detect", "test.csv", "-m", "model.joblib", "-o", "detections.parquet")
        idsctl("vote", "detections.parquet", "-o", "verdicts.parquet")
        return Path.cwd()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A directory with two days of the synthetic site, and a model of the first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("site"))
        for seed, day in enumerate(["monday", "tuesday"], start=1):
            iot_site.write(iot_site.build(seed), Path(f"{day}.pcap"), Path(f"{day}.csv"))
        idsctl("train", "monday.pcap", "--labels", "monday.csv", "-o", "model.joblib")
        idsctl("detect", "tuesday.pcap", "-m", "model.joblib", "--labels", "tuesday.csv")
        return Path.cwd()


@pytest.fixture
def in_toy_copy(toy):
    shutil.copytree(toy, ".", dirs_exist_ok=True)


@pytest.fixture(scope="session")
def blurred_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("blurred")
    idsctl("train", saved(blurred(30_000, 0), directory / "t.csv"), "-o", directory / "m")
    return directory / "m"
