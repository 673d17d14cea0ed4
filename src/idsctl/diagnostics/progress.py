"""How long work tells its caller how far it is. The library itself never prints."""

from collections.abc import Callable
from typing import Protocol

BYTES = "bytes"


class Progress(Protocol):
    """A function that is told how far a task has come."""

    def __call__(self, task: str, done: int, total: int | None, unit: str) -> None:
        """`total` is None if it cannot be known. Any thread may call."""


def silent(task: str, done: int, total: int | None, unit: str) -> None:
    """Ignore progress."""


def within(title: str, progress: Progress) -> Progress:
    """Report tasks as parts of a larger one."""
    return lambda task, done, total, unit: progress(f"{title}: {task}", done, total, unit)


def counter(task: str, total: int, unit: str, progress: Progress) -> Callable[[int], None]:
    """Return a function that adds to what is done."""
    done = 0

    def add(more: int) -> None:
        nonlocal done
        done = min(done + more, total)
        progress(task, done, total, unit)

    return add
