"""A Dask cluster. It does the scheduling, and gives a dead worker's pieces to another."""

import logging
import pickle
import socket
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import cast

import cloudpickle
import distributed
from distributed.comm.core import CommClosedError

from idsctl.errors import IdsctlError, UsageError
from idsctl.parallel import Item, Result
from idsctl.process import source_stamp, tune_memory

_TO_CONNECT, _FOR_FIRST_WORKER, _FOR_NEXT_WORKER = 3, 5, 60
"""The seconds to wait."""


class Cluster:
    def __init__(self, address: str) -> None:
        self._name = f"--cluster {address}"
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # We say what goes wrong.
        warnings.filterwarnings("ignore", module="distributed")
        try:
            self._client = distributed.Client(address, timeout=_TO_CONNECT, set_as_default=False)
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"{self._name}: {error}; give the address that `dask scheduler` prints"
            ) from error
        except OSError as error:
            raise IdsctlError(
                f"{self._name}: no Dask scheduler answers there; start one with `dask scheduler`"
            ) from error
        self._patience = _FOR_FIRST_WORKER

    @property
    def width(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        # As a task of its own, the work and its data are sent once, and outlast any worker.
        sent = self._client.submit(bytes, cloudpickle.dumps(work), pure=False)
        futures = [
            self._client.submit(_run, source_stamp(), sent, cloudpickle.dumps(item), pure=False)
            for item in items
        ]
        return (pickle.loads(self._result(future)) for future in futures)

    def close(self) -> None:
        self._client.close()

    def _result(self, future: "distributed.Future[bytes]") -> bytes:
        try:
            while True:
                self._await_a_worker()
                with suppress(TimeoutError):
                    return future.result(timeout=1)
        except distributed.KilledWorker as error:
            raise IdsctlError(
                f"{self._name}: every worker that took one piece of the work died; "
                "they may need a higher --memory-limit"
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise IdsctlError(f"{self._name}: the scheduler was lost during the run") from error

    def _await_a_worker(self) -> None:
        """Dask itself would wait for ever."""
        try:
            self._client.wait_for_workers(1, timeout=self._patience)
        except TimeoutError as error:
            raise IdsctlError(
                f"{self._name}: the scheduler has no worker; start some with `dask worker`"
            ) from error
        self._patience = _FOR_NEXT_WORKER


def _run(stamp: bytes, work: bytes, item: bytes) -> bytes:
    """Unpickled here and not by Dask, so that a file which cannot be opened is a plain error."""
    if stamp != source_stamp():
        raise IdsctlError(
            f"the worker on {socket.gethostname()} has another build of idsctl, whose results "
            "might differ; install this one there, and restart it"
        )
    tune_memory()
    return cast(bytes, cloudpickle.dumps(pickle.loads(work)(pickle.loads(item))))
