"""Progress: on a terminal a bar that leaves no trace, and elsewhere a line now and then."""

import sys
import time
from typing import TYPE_CHECKING

from idsctl.reports.typesetting import printable

if TYPE_CHECKING:
    from rich.progress import Progress


_LINE_EVERY = 30
"""Seconds."""


class ProgressBar:
    def __init__(self, quiet: bool) -> None:
        self._quiet, self._is_terminal = quiet, sys.stderr.isatty()
        self._last_line = time.monotonic()
        self._task: str | None = None
        self._display: Progress | None = None

    def __call__(self, task: str, done: int, total: int | None) -> None:
        if self._quiet:
            return
        if self._is_terminal:
            self._draw(task, done, total)
        elif total and time.monotonic() - self._last_line > _LINE_EVERY:  # A pipe has no total.
            print(f"{printable(task)}: {done:,} of {total:,}", file=sys.stderr)
            self._last_line = time.monotonic()

    def _draw(self, task: str, done: int, total: int | None) -> None:
        if self._display is None or task != self._task:
            self.close()
            self._task, self._display = task, _display()
            self._display.add_task(task, total=total)
            self._display.start()
        self._display.update(self._display.task_ids[0], completed=done, total=total)

    def close(self) -> None:
        if self._display:
            self._display.stop()
            self._display = None


def _display() -> "Progress":
    # Imported here, so that a run from cron does not pay for a bar it never draws.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
