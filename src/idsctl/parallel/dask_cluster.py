"""A Dask cluster. It does the scheduling, and gives a dead worker's pieces to another."""

import inspect
import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
import distributed
from distributed.comm.core import CommClosedError

from idsctl._internal.process import source_digest
from idsctl.errors import IdsctlError, UsageError
from idsctl.parallel import dask_worker
from idsctl.parallel.pool import Item, Result

_TO_CONNECT, _FOR_FIRST_WORKER, _FOR_NEXT_WORKER = 3, 5, 60
"""The seconds to wait."""
_CALL = "exec(source, module := {}) or module[function](*arguments)"


class Cluster:
    """A connection to a Dask scheduler, as a `Pool`."""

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
        """The number of threads on all the workers."""
        with self._explaining():
            return max(1, sum(self._client.nthreads().values()))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Run the work on the workers, and yield the results in order."""
        with self._explaining():
            refusals = self._client.run(eval, _CALL, _scope(dask_worker.refusal), on_error="ignore")
            for refusal in filter(None, refusals.values()):
                raise IdsctlError(refusal)
            # As a task of its own, the work and its data are sent once, and outlast any worker.
            sent = self._client.submit(bytes, cloudpickle.dumps(work), pure=False)
            scopes = [_scope(dask_worker.run, sent, cloudpickle.dumps(item)) for item in items]
            futures = self._client.map(eval, [_CALL] * len(scopes), scopes, pure=False)
        return map(self._result, futures)

    def await_a_worker(self, seconds: float | None = None) -> None:
        """Wait until there is a worker, or fail. Dask itself would wait for ever."""
        with self._explaining():
            try:
                self._client.wait_for_workers(1, timeout=seconds or _FOR_FIRST_WORKER)
            except TimeoutError as error:
                raise IdsctlError(
                    f"{self._name}: the scheduler has no worker; start some with `dask worker`"
                ) from error

    def close(self) -> None:
        """Disconnect from the scheduler."""
        self._client.close()

    def _result(self, future: "distributed.Future[bytes | str]") -> Any:
        with self._explaining():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=0.5)
                self.await_a_worker(_FOR_NEXT_WORKER)
            if isinstance(result := future.result(), str):
                raise IdsctlError(result)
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


def _scope(function: Callable[..., object], *arguments: object) -> dict[str, object]:
    """The variables with which `_CALL` calls a function of `dask_worker.py`, sent as source text.

    Dask would send a function by name, which ends a worker that lacks idsctl, or as bytecode,
    which crashes a worker on another Python.
    """
    return {
        "source": inspect.getsource(dask_worker),
        "function": function.__name__,
        "arguments": [dask_worker.python(), source_digest(), *arguments],
    }
