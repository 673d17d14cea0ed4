"""Settings for the whole process, which a command may make and a library must not."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import pyarrow as pa

from idsctl.parallel.threads import usable_cores


class _Hiding:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._names:
            raise ImportError(name)


@contextmanager
def _without(*names: str) -> Iterator[None]:
    """Hide packages from a library that looks for them once. They can be imported later."""
    sys.meta_path.insert(0, hiding := _Hiding(names))
    try:
        yield
    finally:
        sys.meta_path.remove(hiding)


def set_threads(jobs: int | None) -> None:
    """Limit the thread pools of Arrow and Polars, which serve the whole process."""
    pa.set_cpu_count(threads := jobs or usable_cores())
    os.environ["POLARS_MAX_THREADS"] = str(threads)  # It is imported later, if at all.


def skip_pandas_import() -> None:
    """Keep Arrow from importing pandas, which would take a fifth of a short run."""
    with _without("pandas"):
        pa.array([0])


def skip_scikit_learn_import() -> None:
    """Import XGBoost without scikit-learn, which would take a third of a short training."""
    with _without("sklearn", "pandas"):
        import_module("xgboost")
