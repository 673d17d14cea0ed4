"""An install that its user cannot write to."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support.cli import shell
from support.paths import ROOT


@pytest.mark.parametrize("has_home", [True, False])
@pytest.mark.slow
def test_an_install_that_cannot_be_written_to_runs_and_caches_where_it_can(toy, has_home):
    shutil.copytree(ROOT / "src", "site", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(Path("site").rglob("__init__.py")):
        package.with_name("__pycache__").touch()  # Permissions would not stop root.
    home = Path("cache").absolute() if has_home else "/dev/null"
    line = (
        f"PYTHONPATH=site NUMBA_CACHE_DIR= NUMBA_DEBUG_CACHE=1 HOME={home} XDG_CACHE_HOME={home} "
        f"TMPDIR={home} idsctl detect {toy}/test.csv -m {toy}/model.joblib"
    )
    shell(line)
    assert ("data loaded" in shell(line).stdout) == has_home
    for cached in Path("cache").rglob("*.nb?"):
        cached.write_bytes(b"")
    shell(line)
    assert_frame_equal(
        *map(pd.read_parquet, ["test.detections.parquet", toy / "detections.parquet"])
    )
