"""A Dask cluster. It does the scheduling, and gives a dead worker's pieces to another."""

import logging
import pickle
import socket
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
import distributed
from distributed.comm.core import CommClosedError

from idsctl.errors import IdsctlError, UsageError
from idsctl.parallel import Item, Result
from idsctl.process import source_stamp

_TO_CONNECT, _FOR_FIRST_WORKER, _FOR_NEXT_WORKER = 3, 5, 60
"""The seconds to wait."""


class Cluster:
    def __init__(self, address: str) -> None:
        self._name = f"--cluster {address}"
        for name in ("distributed", "distributed.client", "tornado"):  # We say what goes wrong.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module="distributed")
        try:
            self._client = distributed.Client(address, timeout=_TO_CONNECT, set_as_default=False)
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"{self._name}: Dask cannot use this ({error}); give an address such as "
                "tcp://10.0.0.1:8786, or tls:// with certificates in Dask's configuration"
            ) from error
        except OSError as error:
            raise IdsctlError(
                f"{self._name}: no Dask scheduler answers there; start one with `dask scheduler`"
            ) from error

    @property
    def width(self) -> int:
        with self._explaining():
            return max(1, sum(self._client.nthreads().values()))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        with self._explaining():
            # As a task of its own, the work and its data are sent once, and outlast any worker.
            sent = self._client.submit(bytes, cloudpickle.dumps(work), pure=False)
            pieces = [*map(cloudpickle.dumps, items)]
            futures = self._client.map(_runner(source_stamp()), pieces, work=sent, pure=False)
        return map(self._result, futures)

    def await_a_worker(self, seconds: float | None = None) -> None:
        """Dask itself would wait for ever."""
        with self._explaining():
            try:
                self._client.wait_for_workers(1, timeout=seconds or _FOR_FIRST_WORKER)
            except TimeoutError as error:
                raise IdsctlError(
                    f"{self._name}: the scheduler has no worker; start some with `dask worker`"
                ) from error

    def close(self) -> None:
        self._client.close()

    def _result(self, future: "distributed.Future[bytes | str]") -> Any:
        with self._explaining():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=0.5)
                self.await_a_worker(_FOR_NEXT_WORKER)
            if isinstance(result := future.result(), str):
                raise IdsctlError(
                    f"the worker on {result} has another build of idsctl, or none; "
                    "install this one there, and restart it"
                )
        return pickle.loads(result)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise IdsctlError(
                f"{self._name}: every worker that took one piece of the work died; "
                "they may need a higher --memory-limit"
            ) from error
        except Exception as error:  # A closed client fails in many ways.
            is_lost = isinstance(error, CancelledError | CommClosedError)
            if is_lost or self._client.status != "running":
                raise IdsctlError(f"{self._name}: the scheduler was lost during the run") from error
            raise


def _runner(stamp: bytes) -> Callable[[bytes, bytes], bytes | str]:
    """Dask ends a worker that cannot unpickle a task. A closure is sent as code, which any can,
    and it unpickles the rest itself. If that might give other results, it returns the host."""

    def run(item: bytes, work: bytes) -> bytes | str:
        try:
            from idsctl import process
        except ImportError:
            return socket.gethostname()
        if process.source_stamp() != stamp:
            return socket.gethostname()
        process.tune_memory()
        result: bytes = cloudpickle.dumps(pickle.loads(work)(pickle.loads(item)))
        return result

    return run
