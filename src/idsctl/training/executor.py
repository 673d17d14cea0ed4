"""Running fits that do not depend on each other: members, folds and trials."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from idsctl.diagnostics.progress import Progress, silent, within
from idsctl.models.base import FitContext
from idsctl.models.registry import ModelKind
from idsctl.parallel.pool import Item, Pool, Result

_TORCH_LOCK = threading.Lock()
"""torch's random state is the process's, and a worker may have several threads."""


@dataclass(frozen=True)
class FitExecutor:
    """Runs independent fits, one after another or in a pool of processes.

    A neural network's weights depend on how many threads train it. So each of several gets one
    thread, and the result is the same wherever they run.
    """

    kind: ModelKind
    jobs: int
    progress: Progress
    pool: Pool | None = None

    @property
    def width(self) -> int:
        """How many fits can run at once."""
        return self.pool.width if self.pool else 1

    def map(
        self, fit: Callable[[Item, "FitExecutor"], Result], items: list[Item], unit: str
    ) -> Iterator[Result]:
        """Yield the result of `fit` for each item. Each fit is given an executor of its own."""
        if not self.pool:
            own = replace(self, jobs=1) if self.kind.is_neural else self
            yield from (fit(item, own) for item in items)
            return
        self.progress("Training", 0, len(items), unit)
        results = self.pool.map(partial(_in_pool, fit, FitExecutor(self.kind, 1, silent)), items)
        for done, result in enumerate(results, start=1):
            self.progress("Training", done, len(items), unit)
            yield result

    def configure(self, context: FitContext, title: str) -> FitContext:
        """Return the context with this executor's threads, and its progress under a title."""
        settings = replace(context.settings, jobs=self.jobs)
        return replace(context, settings=settings, progress=within(title, self.progress))


@contextmanager
def restoring_torch_state() -> Iterator[None]:
    """Give a program that uses torch itself its random state and its number of threads back."""
    torch = sys.modules.get("torch")
    saved = torch and (torch.get_rng_state(), torch.get_num_threads())
    try:
        yield
    finally:
        if torch and saved:
            torch.set_rng_state(saved[0])
            torch.set_num_threads(saved[1])


def _in_pool(
    fit: Callable[[Item, FitExecutor], Result], executor: FitExecutor, item: Item
) -> Result:
    with _TORCH_LOCK if executor.kind.is_neural else nullcontext():
        return fit(item, executor)
