"""The console: a run's messages on stderr, and the one place where errors become exit codes."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from types import TracebackType
from typing import Any, Self

import typer

from idsctl.cli.exit_codes import ExitCode
from idsctl.cli.interrupts import finishing_on_interrupt
from idsctl.cli.progress_bar import ProgressBar
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, WarningType, abridged
from idsctl.errors import IdsctlError, UsageError, describe_os_error, listing
from idsctl.files.input import InputFile
from idsctl.files.output import Output
from idsctl.files.sanitize import printable
from idsctl.reports.text.formatting import Block, typeset
from idsctl.workflows.frontend import Frontend
from idsctl.workflows.run import Result

_MAX_WARNINGS = 5
"""Of each type."""
_UNANSWERED = "stdout was closed before the end, so --fail-on-attack cannot rule out an attack"


class Console(Frontend):
    """The command line's frontend. Leaving it as a context manager exits with the run's code."""

    def __init__(self, call: typer.Context, quiet: bool, json: bool, fail_on_attack: bool) -> None:
        self.as_json = json
        self.fails_on_earlier_damage = fail_on_attack
        """Whether an exit code of 0 would be read as saying that all the input was examined."""
        self._call, self._quiet, self._fail_on_attack = call, quiet, fail_on_attack
        self._bar = ProgressBar(quiet)
        self._code, self._flagged = ExitCode.DONE, 0
        self._outputs: list[Output] = []
        self._warned: set[ResultWarning] = set()
        self._are_warnings_shown = False
        self._to_close = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._bar.close()
        self._to_close.close()
        if error:
            _flush_or_drop_stdout()
        if isinstance(error, BrokenPipeError):  # The reader has what it wanted.
            is_unanswered = self._fail_on_attack and not self._flagged
            error = IdsctlError(_UNANSWERED) if is_unanswered else None
        if self._fail_on_attack and self._flagged and not error:
            self._code = ExitCode.ATTACKS_FOUND
        elif isinstance(error, Exception) and not os.environ.get("IDSCTL_TRACEBACK"):
            self.complain("error", _explain(error))
            self._code = ExitCode.WRONG_USAGE if isinstance(error, UsageError) else ExitCode.FAILED
        elif error:
            if not isinstance(error, Exception) and self._outputs:
                unwritten = listing(output.name for output in self._outputs)
                self.complain("error", f"interrupted; {unwritten} was not written")
            return
        raise typer.Exit(self._code)

    def is_explicit(self, option: str, is_default: bool) -> bool:
        """Whether the option was typed. One from the environment is meant for other runs too."""
        source = self._call.get_parameter_source(option)
        return source is not None and source.name == "COMMANDLINE"

    def progress(self, task: str, done: int, total: int | None, unit: str) -> None:
        """Show the progress."""
        self._bar(task, done, total, unit)

    def warn(self, warnings: Iterable[ResultWarning]) -> None:
        """Print the warnings that have not been printed yet."""
        new = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(new)
        for warning in abridged([] if self._are_warnings_shown else new, _MAX_WARNINGS):
            self.complain("warning", f"{warning.message} [{warning.type}]")

    def flagged(self, count: int) -> None:
        """Remember the count, since the output's reader may end the run at any time."""
        self._flagged = count

    def reading(self, files: list[InputFile]) -> None:
        """Let Ctrl-C end the reading of live pipes, rather than the run."""
        announce = partial(self.say, "Finishing the output. Press Ctrl-C again to abandon it.")
        self._to_close.enter_context(finishing_on_interrupt(files, announce))

    def writing(self, output: Output) -> None:
        """Keep binary data off the terminal, and away from the JSON summary."""
        if output.is_stdout and self.as_json:
            raise UsageError("--json and -o - both write to stdout; give -o a file")
        if output.is_stdout and sys.stdout.isatty():
            raise UsageError("-o - writes binary data; pipe it into another command")
        self._outputs += [] if output.is_stdout else [output]

    def rendering(self, output: Output | None, format: str) -> None:
        """Keep the bar off a report on the terminal, and do not repeat the report's warnings."""
        if output and output.is_stdout:
            self._are_warnings_shown = format == "text" and _is_one_stream()
            self._bar.stay_clear_of(sys.stdout)

    def say(self, *blocks: Block) -> None:
        """Print lines and tables, unless the run is to be quiet."""
        self._bar.close()
        if blocks and not self._quiet:
            sys.stderr.write(typeset(blocks))

    def complain(self, severity: str, message: str) -> None:
        """Print a warning or an error, even if the run is to be quiet."""
        self._bar.close()
        print(f"idsctl: {severity}: {printable(message)}", file=sys.stderr)

    def finish(self, result: Result[Any]) -> None:
        """Print the notes and warnings, the files that were written, and any JSON summary."""
        written = [output for output in self._outputs if output is not result.output]
        self._outputs.clear()
        self.show_diagnostics(result.stats)
        for output in filter(None, [*written, result.output]):
            kept = f", and kept the earlier one as {output.backup}" if output.backup else ""
            self.say(*[f"Wrote {output.name}{kept}"] * (not output.is_stdout))
        if self.as_json:
            print(json.dumps(result.to_dict()), flush=True)

    def show_diagnostics(self, stats: RunStats) -> None:
        """Print a run's notes and warnings, and let any damage set the exit code."""
        self._are_warnings_shown = False
        self.say(*(f"Note: {note}" for note in dict.fromkeys(stats.notes)))
        for damage in stats.damage:  # This run's own is named in full.
            self.warn([ResultWarning(WarningType.DAMAGE, damage)])
        self.warn(stats.all_warnings())
        if stats.damage or (stats.earlier_damage and self.fails_on_earlier_damage):
            self._code = ExitCode.INPUT_DAMAGED


def _is_one_stream() -> bool:
    with suppress(OSError):
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False


def _flush_or_drop_stdout() -> None:
    """Python would complain of a closed pipe or a full disk again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, IdsctlError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError):
        return describe_os_error(error)
    return f"unexpected {type(error).__name__}: {error}; set IDSCTL_TRACEBACK=1 to see where"
