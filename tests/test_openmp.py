"""Waiting threads must give up their cores. Each OpenMP runtime prints its settings as it loads."""

import re
import sys

import pytest
from conftest import shell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the settings are GNU OpenMP's")
FRESH = "env -u OMP_WAIT_POLICY -u GOMP_SPINCOUNT OMP_DISPLAY_ENV=VERBOSE"


def spin_counts(line):
    return re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shell(f"{FRESH} {line}").stderr)


def test_torch_and_xgboost_spin_only_briefly():
    counts = spin_counts("python -c 'import idsctl.models.learning'")
    assert {*counts} == {"1000"}


@pytest.mark.parametrize(
    ("variable", "count"),
    [("", "1000"), ("GOMP_SPINCOUNT=7", "7"), ("OMP_WAIT_POLICY=PASSIVE", "0")],
)
def test_the_users_own_setting_holds(toy, variable, count):
    assert spin_counts(f"{variable} idsctl train {toy}/flows.parquet") == [count]
