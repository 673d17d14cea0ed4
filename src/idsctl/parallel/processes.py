"""Processes on this machine, for work that cannot share one: torch has one random state in each."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from joblib.externals import loky

from idsctl._internal.process import tune_memory
from idsctl.errors import IdsctlError
from idsctl.parallel.pool import Item, Result


class Processes:
    """A `Pool` of local processes. None is started until there is work."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._executor: Any = None
        self._futures: list[Future[Any]] = []
        self._started = 0

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Run the work in the processes, and yield the results in order."""
        items = list(items)
        if (wanted := min(self.width, len(items))) > self._started:
            self.close()
            self._started = wanted
            self._executor = loky.ProcessPoolExecutor(
                wanted, initializer=_serve, initargs=(os.getpid(),)
            )
        try:
            # Ctrl-C is this process's to handle. Those that start now inherit that it is blocked.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                self._futures = [self._executor.submit(work, item) for item in items]
            finally:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            yield from map(_result, self._futures)
        except loky.BrokenProcessPool as error:
            raise IdsctlError(
                "a process was killed, perhaps for want of memory; give fewer --jobs"
            ) from error

    def close(self) -> None:
        """End the processes, at once if any work is unfinished."""
        if self._executor:
            self._executor.shutdown(kill_workers=not all(each.done() for each in self._futures))
            gc.collect()  # Its semaphores are in cycles, and left there they are warned of.


def _result(future: Future[Result]) -> Result:
    while not future.done():
        wait([future], timeout=0.2)  # Once Polars is imported, no signal ends an endless wait.
    return future.result()


def _serve(parent: int) -> None:
    """If the parent is killed outright, nothing must stay behind."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    tune_memory()
