"""A progress bar for terminals, which shows the task at hand and leaves no trace."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressBar:
    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._task: str | None = None
        self._display: Progress | None = None

    def __call__(self, task: str, done: int, total: int | None) -> None:
        if not self._shown:
            return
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
