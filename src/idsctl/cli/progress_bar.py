"""Progress: on a terminal a bar that leaves no trace, and elsewhere a line now and then."""

import sys
import threading
import time
from datetime import timedelta
from typing import TYPE_CHECKING, TextIO

from idsctl.diagnostics.progress import BYTES
from idsctl.files.sanitize import printable
from idsctl.reports.text.formatting import size

if TYPE_CHECKING:
    from rich.progress import Progress


_LINE_EVERY = 30
"""Seconds."""


class ProgressBar:
    """Shows the progress of one task at a time on stderr."""

    def __init__(self, quiet: bool) -> None:
        self._is_muted = quiet
        self._is_terminal = sys.stderr.isatty()
        self._last_line = self._began = time.monotonic()
        self._task: tuple[str, str] | None = None
        self._at_first = 0
        self._display: Progress | None = None
        self._lock = threading.RLock()

    def __call__(self, task: str, done: int, total: int | None, unit: str) -> None:
        with self._lock:
            if self._is_muted:
                return
            now = time.monotonic()
            if (task, unit) != self._task or done < self._at_first:
                self.close()
                self._task, self._began, self._at_first = (task, unit), now, done
            if self._is_terminal:
                self._draw(task, done, total, self._pace(done, total, unit))
            elif total and now - self._last_line > _LINE_EVERY:  # A pipe has no total.
                print(f"{printable(task)}: {self._pace(done, total, unit)}", file=sys.stderr)
                self._last_line = now

    def close(self) -> None:
        """Remove the bar. The next call draws it anew."""
        with self._lock:
            if self._display:
                self._display.stop()
                self._display = None

    def stay_clear_of(self, sink: TextIO) -> None:
        """Stop drawing if this is a terminal, where a bar would garble what is written."""
        if sink.isatty():
            self.close()
            self._is_muted = True

    def _pace(self, done: int, total: int | None, unit: str) -> str:
        amounts = [done, total] if total else [done]
        if unit == BYTES:
            pace = " of ".join(map(size, amounts))
        else:
            pace = " of ".join(f"{amount:,}" for amount in amounts) + f" {unit}"
        if done > self._at_first:
            rate = (done - self._at_first) / (time.monotonic() - self._began)
            pace += f", {size(rate) if unit == BYTES else f'{rate:,.{2 * (rate < 10)}f}'}/s"
            pace += f", {timedelta(seconds=round((total - done) / rate))} left" if total else ""
        return pace

    def _draw(self, task: str, done: int, total: int | None, pace: str) -> None:
        if self._display is None:
            self._display = _display()
            self._display.add_task(printable(task), completed=done, total=total, pace=pace)
            self._display.start()
        self._display.update(self._display.task_ids[0], completed=done, total=total, pace=pace)


def _display() -> "Progress":
    # Imported here, so that a run from cron does not pay for a bar it never draws.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[pace]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
