"""Skipping a test for want of a program or of data."""

import os
import shutil

import pytest


def lack(reason):
    """CI has all that the tests need, so there a lack is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or lack(f"{name} is not installed")
