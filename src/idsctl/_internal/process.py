"""What holds of a whole process: the code that it runs, its libraries' settings, and its memory."""

import gc
import hashlib
import os
from functools import cache
from pathlib import Path

_LARGEST_REUSED = 31 << 20
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
_BRIEF_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}
"""By default an OpenMP thread spins for milliseconds while it waits for another, on the very core
that the other needs if the machine is busy. GNU's runtime can spin for just long enough to bridge
two parallel loops, and then sleep. The others follow the policy, and sleep at once."""


def configure_libraries() -> None:
    """Set the variables that libraries read as they are loaded. Child processes inherit them."""
    os.environ.update(_NO_TELEMETRY)
    if not _BRIEF_SPINNING.keys() & os.environ.keys():
        os.environ.update(_BRIEF_SPINNING)


@cache
def source_digest() -> bytes:
    """Return a hash of the package's whole source."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).digest()


def tune_memory() -> None:
    """Tune the garbage collector and malloc for a short run.

    The imports make many objects that are never garbage, and searching them takes a third
    of such a run. And glibc gives arrays back to the system, only to fault them in again for the
    next batch, unless it has once seen a larger block freed."""
    gc.set_threshold(200_000)
    bytes(_LARGEST_REUSED)
