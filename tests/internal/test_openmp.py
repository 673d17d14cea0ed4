"""Sharing the cores with other programs: how threads wait, and how many are used."""

import re
import sys
from itertools import cycle

import joblib
import pytest
from support.cli import idsctl, shell
from support.toy_data import toy_table

from idsctl.models.trees.thread_tuner import ThreadTuner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the settings are GNU OpenMP's")
FRESH = "env -u OMP_WAIT_POLICY -u GOMP_SPINCOUNT OMP_DISPLAY_ENV=VERBOSE"


def spin_counts(line):
    """Each OpenMP runtime prints its settings as it loads."""
    return re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shell(f"{FRESH} {line}").stderr)


@pytest.mark.slow
def test_torch_and_xgboost_spin_only_briefly():
    counts = spin_counts("python -c 'import idsctl.models.neural.trainer'")
    assert {*counts} == {"1000"}


@pytest.mark.parametrize(
    ("variable", "count"),
    [("", "1000"), ("GOMP_SPINCOUNT=7", "7"), ("OMP_WAIT_POLICY=PASSIVE", "0")],
)
def test_the_users_own_setting_holds(toy, variable, count):
    assert spin_counts(f"{variable} idsctl train {toy}/flows.parquet") == [count]


@pytest.mark.parametrize("most", [1, 2, 3, 16])
@pytest.mark.parametrize("work", [0.004, 2])
def test_the_threads_follow_the_free_cores(most, work):
    """On a made-up clock, each thread beyond the free cores adds a whole round's work."""
    tuner, threads, now, rounds = ThreadTuner(most), most, 0, 5000
    for free in (most, 1, max(1, most // 2), most):
        began = now
        for _ in range(rounds):
            now += work / min(threads, free) + work * max(0, threads - free)
            threads = tuner.after_round(now)
            assert 1 <= threads <= most
        ideal = rounds * work / free
        assert now - began < (1.1 if began == 0 else 1.5) * ideal + 1


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.slow
def test_the_trees_are_the_same_however_the_threads_change(wide, monkeypatch):
    """A narrow table's rows are drawn at random, and a wide one's columns."""
    table = toy_table(3000)
    table = table.assign(label=table.label.where(table.hops > 1, "normal"))
    table = table.assign(**{f"x{n}": table.noise.shift(n, fill_value=0) for n in range(20 * wide)})
    table.to_csv("table.csv", index=False)
    idsctl("train", "table.csv", "--jobs", 1, "-o", "steady")
    counts = cycle([1, 3, 2])
    monkeypatch.setattr(ThreadTuner, "after_round", lambda tuner, now: next(counts))
    idsctl("train", "table.csv", "--jobs", 3, "-o", "changing")
    assert joblib.load("changing")["members"] == joblib.load("steady")["members"]
