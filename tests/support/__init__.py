"""Helpers that several test modules share."""

from pkgutil import iter_modules

import pytest

pytest.register_assert_rewrite(*(each.name for each in iter_modules(__path__, f"{__name__}.")))
