import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import iot_site
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from idsctl.cli.main import app
from idsctl.process import tune_memory

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("IDSCTL_DATA", ROOT.parent / "shared" / "data")).absolute()
COMMAND = str(Path(sys.executable).with_name("idsctl"))

for variable in [*os.environ]:
    if variable.startswith("IDSCTL_") and variable != "IDSCTL_DATA":
        del os.environ[variable]
# The test processes already fill the cores.
os.environ["IDSCTL_JOBS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
tune_memory()


@dataclass
class Result:
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def idsctl(*arguments, status=0):
    """Run the command in this process, which spares each call the imports."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    assert "unexpected" not in result.stderr
    return Result(result.stdout, result.stderr)


def shell(line, status=0):
    """Run a command line in real processes, for what depends on pipes and signals."""
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"PATH": path},
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return Result(done.stdout, done.stderr)


def lack(reason):
    """CI has all that the tests need, so there a lack is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or lack(f"{name} is not installed")


def prepared(*arguments, status=0):
    """Return the flows that `prepare` makes of its arguments, and its JSON summary."""
    result = idsctl("prepare", *arguments, "-o", "prepared.parquet", "--json", status=status)
    return pd.read_parquet("prepared.parquet"), result.json


def reported(artifact):
    return idsctl("report", artifact, "--format", "json").json["artifacts"][0]


def warned(summary, kind):
    """The messages of one type of warning, from a command's JSON."""
    return "\n".join(each["message"] for each in summary["warnings"] if each["type"] == kind)


def toy_table(rows=600, seed=0):
    """Flows of three classes, told apart by `size` and `errors`; the rest is noise."""
    random = np.random.default_rng(seed)
    label = random.choice(["normal", "flood", "probe"], rows, p=[0.6, 0.25, 0.15])
    return pd.DataFrame(
        {
            "size": random.lognormal(np.where(label == "flood", 9, 4), 0.5).round(2),
            "errors": random.normal(np.where(label == "probe", 8, 0), 1).round(3),
            "noise": random.normal(size=rows).round(3),
            "hops": random.integers(1, 9, rows),
            "service": random.choice(["http", "dns", "mqtt"], rows, p=[0.5, 0.3, 0.2]),
            "label": label,
        }
    )


def pytest_collection_modifyitems(items):
    """Training comes first, so that one process compiles the meter while the other is busy."""
    items.sort(key=lambda item: item.path.stem not in ("test_tuning", "test_networks"))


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
