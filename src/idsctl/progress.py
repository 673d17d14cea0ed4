"""How long work tells its caller how far it is. The library itself never prints."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the task's name, the steps done, and the steps in all if they are known."""


def silent(task: str, done: int, total: int | None) -> None:
    """Ignore progress."""


def within(title: str, progress: Progress) -> Progress:
    """Report tasks as parts of a larger one."""
    return lambda task, done, total: progress(f"{title}: {task}", done, total)
