"""How long work tells its caller how far it is. The library itself never prints."""

from typing import Protocol

BYTES = "bytes"


class Progress(Protocol):
    def __call__(self, task: str, done: int, total: int | None, unit: str) -> None:
        """`total` is None if it cannot be known. Any thread may call."""


def silent(task: str, done: int, total: int | None, unit: str) -> None:
    """Ignore progress."""


def within(title: str, progress: Progress) -> Progress:
    """Report tasks as parts of a larger one."""
    return lambda task, done, total, unit: progress(f"{title}: {task}", done, total, unit)
