"""Where compiled kernels are kept, and that neither stale code nor another user's is ever run."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support.cli import shell
from support.paths import ROOT
from support.unprivileged import NOBODY, unprivileged

PROBE = """
from idsctl._internal.jit import kernel
from idsctl.constant import VALUE

@kernel
def value():
    return VALUE

print(value(), "loaded" if value.stats.cache_hits else "compiled")
"""
RUN = "env PYTHONPATH=../install python -c 'import idsctl.probe'"
pytestmark = pytest.mark.slow
WARNING = "idsctl: warning: compiled code cannot be cached"
CACHE = f"idsctl_cache_{NOBODY}"


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """A copy of the package that has never run, with a small kernel whose constant is in another
    file. It is root's, as is `tmp`, which stands for /tmp."""
    package = tmp_path / "install/idsctl"
    shutil.copytree(ROOT / "src/idsctl", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "probe.py").write_text(PROBE)
    (package / "constant.py").write_text("VALUE = 1")
    Path("tmp").mkdir()
    Path("tmp").chmod(0o1777)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return package


def as_nobody(line=RUN, variables="TMPDIR=../tmp"):
    return unprivileged(f"mkdir -p work && cd work && {variables} {line}")


def as_owner():
    return shell(f"mkdir -p own && cd own && {RUN}")


def test_a_read_only_install_with_no_home_compiles_once(toy):
    for name in ("test.csv", "model.joblib"):
        shutil.copyfile(toy / name, name)
    line = "PYTHONPATH=../install NUMBA_DEBUG_CACHE=1 idsctl detect ../test.csv -m ../model.joblib"
    first, second = (as_nobody(f"{line} --quiet") for _ in range(2))
    assert first.stdout.count("data saved") == second.stdout.count("data loaded") > 0
    assert "data saved" not in second.stdout
    assert first.stderr == second.stderr == ""
    assert os.listdir("tmp") == [CACHE]  # noqa: PTH208
    assert Path("tmp", CACHE).stat().st_mode & 0o777 == 0o700

    unsaved = as_nobody(f"{line} --quiet", "TMPDIR=../install")
    assert unsaved.stderr.startswith(WARNING)
    assert unsaved.stderr.count("\n") == 1
    assert_frame_equal(
        *map(pd.read_parquet, ["work/test.detections.parquet", toy / "detections.parquet"])
    )


@pytest.mark.parametrize("fault", ["another's", "open", "link", "in an open directory"])
def test_a_cache_that_another_user_could_fill_is_not_loaded(fault):
    assert as_nobody().stdout == "1 compiled\n"
    cache = Path("tmp", CACHE)
    if fault == "another's":
        os.chown(cache, 1234, NOBODY)
        cache.chmod(0o770)
    elif fault == "open":
        cache.chmod(0o777)
    elif fault == "link":
        cache.symlink_to(cache.rename("moved").absolute())
    else:
        cache.parent.chmod(0o777)
    result = as_nobody()
    assert result.stdout == "1 compiled\n"
    assert result.stderr.startswith(WARNING)


def test_what_the_installer_compiled_is_used_without_a_warning():
    as_owner()
    for temporary in ("../tmp", "../install"):
        result = as_nobody(variables=f"TMPDIR={temporary}")
        assert (result.stdout, result.stderr) == ("1 loaded\n", "")


@pytest.mark.parametrize(
    ("variable", "place"), [("HOME", ".cache/idsctl"), ("NUMBA_CACHE_DIR", "idsctl_*")]
)
def test_a_home_or_a_chosen_directory_comes_before_the_temporary_one(variable, place):
    as_nobody(variables=f"{variable}=$PWD TMPDIR=../tmp")
    assert [*Path("work").glob(f"{place}/**/*.nbc")]
    assert not [*Path("tmp").iterdir()]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("", ""),
        ("caching.InTreeCacheLocator", "caching.RenamedLocator"),
        ("from numba.core.runtime.nrt", "from numba.core.runtime.moved"),
        ("self._cache_file", "self._renamed_file"),
        ('bind("self", "sig", "data")', 'bind("self", "sig")'),
    ],
)
def test_with_any_numba_code_is_cached_and_never_stale(install, ours, theirs):
    """Asking for an internal that numba lacks is what a change in numba looks like."""
    adapter = install / "_internal/jit_cache.py"
    assert ours in adapter.read_text()
    adapter.write_text(adapter.read_text().replace(ours, theirs))
    runs = [as_owner(), as_owner()]
    (install / "constant.py").write_text("VALUE = 22")
    runs.append(as_owner())
    assert [run.stdout for run in runs] == ["1 compiled\n", "1 loaded\n", "22 compiled\n"]
    assert not any(run.stderr for run in runs)
    (index,) = install.rglob("*.nbi")  # The outdated one is gone.
    assert index.name.startswith("probe" if ours else "idsctl.probe")
