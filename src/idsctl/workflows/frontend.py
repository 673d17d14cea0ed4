"""The frontend: how a workflow tells its caller what is happening while it runs."""

from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from idsctl.diagnostics.warnings import ResultWarning
    from idsctl.files.input import InputFile
    from idsctl.files.output import Output


class Default(Enum):
    """The value of `output` that asks for a file named after the first input."""

    NAME = "name"


class Frontend:
    """Receives a run's progress and warnings. This one ignores them, and the CLI's prints them."""

    def is_explicit(self, option: str, is_default: bool) -> bool:
        """Whether an option was given for this very run, and so is refused if it does not apply."""
        return not is_default

    def progress(self, task: str, done: int, total: int | None, unit: str) -> None:
        """Take note of how far a task has come. Any thread may call this."""

    def warn(self, warnings: "Iterable[ResultWarning]") -> None:
        """Take the warnings so far, as often as there may be new ones."""

    def flagged(self, count: int) -> None:
        """Take the number of flagged flows and findings so far, before they are written."""

    def reading(self, files: "list[InputFile]") -> None:
        """Take note of the files that are about to be read."""

    def writing(self, output: "Output") -> None:
        """Take note of an artifact that is to be written, or refuse it with a UsageError."""

    def rendering(self, output: "Output | None", format: str) -> None:
        """Take note that a piece of a report is about to be written."""
