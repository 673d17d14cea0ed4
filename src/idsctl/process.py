"""What holds of a whole process: the code that it runs, and how it manages memory."""

import gc
import hashlib
from functools import cache
from pathlib import Path

_LARGEST_REUSED = 31 << 20


@cache
def source_stamp() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).digest()


def tune_memory() -> None:
    """The imports make many objects that are never garbage, and searching them for it takes a third
    of a short run. And glibc gives arrays back to the system, only to fault them in again for the
    next batch, unless it has once seen a larger block freed."""
    gc.set_threshold(200_000)
    bytes(_LARGEST_REUSED)
