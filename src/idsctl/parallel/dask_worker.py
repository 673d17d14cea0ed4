"""What a Dask worker runs. It is sent as source, so it must load on any Python, without idsctl."""

from __future__ import annotations

import pickle
import platform
import sys

import cloudpickle


def python() -> str:
    """As much of the version as bytecode depends on."""
    return f"{platform.python_implementation()} {sys.version_info[0]}.{sys.version_info[1]}"


def refusal(client_python: str, client_stamp: bytes) -> str | None:
    """Why this worker might crash on the client's work, or give other results."""
    name = f"the worker on {platform.node()}"
    if python() != client_python:
        return (
            f"{name} runs {python()} ({sys.executable}), and this command {client_python}; "
            "start it with the same Python"
        )
    try:
        from idsctl._internal.process import source_digest

        if source_digest() == client_stamp:
            return None
    except ImportError:
        pass
    return f"{name} has another build of idsctl, or none; install this one there, and restart it"


def run(client_python: str, client_stamp: bytes, work: bytes, item: bytes) -> bytes | str:
    """The pickled result, or the refusal of a worker that has joined since they were all asked."""
    if reason := refusal(client_python, client_stamp):
        return reason
    from idsctl._internal.process import tune_memory

    tune_memory()
    result: bytes = cloudpickle.dumps(pickle.loads(work)(pickle.loads(item)))
    return result
