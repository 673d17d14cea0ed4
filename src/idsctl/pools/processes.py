"""Processes on this machine, for work that cannot share one: torch has one random state in each."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from joblib.externals import loky

from idsctl.errors import IdsctlError
from idsctl.parallel import Item, Result
from idsctl.process import tune_memory


class Processes:
    """None is started until there is work."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._executor: loky.ProcessPoolExecutor | None = None
        self._started = 0

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        items = list(items)
        if (wanted := min(self.width, len(items))) > self._started:
            self.close()
            self._started = wanted
            self._executor = loky.ProcessPoolExecutor(
                wanted, initializer=_serve, initargs=(os.getpid(),)
            )
        try:
            # Not its `map`, which on an error cancels futures that `close` then trips over.
            futures = (
                [self._executor.submit(work, item) for item in items] if self._executor else []
            )
            yield from (future.result() for future in futures)
        except loky.BrokenProcessPool as error:
            raise IdsctlError(
                "a process was killed, perhaps for want of memory; give fewer --jobs"
            ) from error

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Ctrl-C is the parent's to handle. If that is killed outright, nothing must stay behind."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    tune_memory()
