"""Sparing a run the imports that its libraries make in case they are wanted."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import pyarrow as pa


class _Hiding:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._names:
            raise ImportError(name)


@contextmanager
def _without(*names: str) -> Iterator[None]:
    """They look only once. Code that does need these packages can still import them later."""
    sys.meta_path.insert(0, hiding := _Hiding(names))
    try:
        yield
    finally:
        sys.meta_path.remove(hiding)


def spare_pandas() -> None:
    """Arrow imports pandas to ask whether its first array is a Series: a fifth of a short run."""
    with _without("pandas"):
        pa.array([0])


def spare_scikit_learn() -> None:
    """XGBoost imports it for wrappers that we do not use: a third of a short training."""
    with _without("sklearn", "pandas"):
        import_module("xgboost")
