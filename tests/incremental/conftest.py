"""Fixtures for `detect --state`."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def captures(site):
    Path("caps").mkdir()
    shutil.copy(site / "model.joblib", "model")
