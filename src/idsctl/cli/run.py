"""One run of a subcommand: its messages, and the one place where errors become exit codes."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from enum import IntEnum
from functools import partial
from types import TracebackType
from typing import Self

import pyarrow as pa
import typer

from idsctl.artifacts.header import to_builtins
from idsctl.cli.interrupts import finishing_on_interrupt
from idsctl.cli.options import flag_of
from idsctl.cli.progress_bar import ProgressBar
from idsctl.cli.startup import skip_pandas_import
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, WarningType, abridged
from idsctl.errors import IdsctlError, UsageError, listing
from idsctl.files.discovery import open_inputs
from idsctl.files.input import InputFile
from idsctl.files.output import Output
from idsctl.parallel.pool import Item
from idsctl.parallel.threads import usable_cores
from idsctl.reports.text.formatting import Block, printable, typeset

_OTHER_FORMATS = tuple(".tsv .json .jsonl .ndjson .xlsx .html .gz .zst .lz4 .bz2 .xz .zip".split())
_MOST_WARNINGS = 5
"""Of each type."""
_UNANSWERED = "stdout was closed before the end, so --fail-on-attack cannot rule out an attack"


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    WRONG_USAGE = 2
    ATTACKS_FOUND = 3
    INPUT_DAMAGED = 4


class Run:
    def __init__(self, call: typer.Context, quiet: bool, as_json: bool, jobs: int | None) -> None:
        self.jobs = jobs or usable_cores()
        pa.set_cpu_count(self.jobs)
        os.environ["POLARS_MAX_THREADS"] = str(self.jobs)  # It is imported later, if at all.
        skip_pandas_import()
        self.progress = ProgressBar(quiet)
        self._call, self._asked_jobs = call, jobs
        self._quiet = quiet
        self._as_json = as_json
        self._status = Exit.DONE
        self._attacks: Callable[[], int] | None = None
        self._unwritten: list[str] = []
        self._to_close = ExitStack()
        self._arguments: list[str] = []
        self._warned: set[ResultWarning] = set()
        self._vouches = False
        self.stats = RunStats()
        """The account of the input, which begins when it is opened."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.progress.close()
        self._to_close.close()
        if error:
            _flush_or_drop_stdout()
        attacks = self._attacks() if self._attacks else None
        if isinstance(error, BrokenPipeError):  # The reader has what it wanted.
            error = IdsctlError(_UNANSWERED) if attacks == 0 else None
        if attacks and not error:
            self._status = Exit.ATTACKS_FOUND
        elif isinstance(error, Exception) and not os.environ.get("IDSCTL_TRACEBACK"):
            self._complain("error", _explain(error))
            self._status = Exit.WRONG_USAGE if isinstance(error, UsageError) else Exit.FAILED
        elif error:
            if not isinstance(error, Exception) and self._unwritten:
                self._complain("error", f"interrupted; {listing(self._unwritten)} was not written")
            return
        raise typer.Exit(self._status)

    def is_typed(self, option: str) -> bool:
        source = self._call.get_parameter_source(option)
        return source is not None and source.name == "COMMANDLINE"

    def refuse(self, unfit: Iterable[str], reason: str) -> None:
        """Fail if any of these options was typed. From the environment they are meant for other
        runs, and the caller must ignore them."""
        for option in filter(self.is_typed, unfit):
            raise UsageError(f"{flag_of(option)} {reason}")

    def open(self, arguments: list[str], may_fail: bool = False) -> list[InputFile]:
        self._arguments, files = arguments, open_inputs(arguments, may_fail, self.stats)
        announce = partial(self.say, "Finishing the output. Press Ctrl-C again to abandon it.")
        self._to_close.enter_context(finishing_on_interrupt(files, announce))
        return files

    def say(self, *blocks: Block) -> None:
        self.progress.close()
        if blocks and not self._quiet:
            sys.stderr.write(typeset(blocks))

    def finish(self, output: Output | None, summary: object, stats: RunStats | None = None) -> None:
        """Tell what there is to know of the input, and print the summary if it was asked for."""
        self._unwritten.clear()
        if stats:
            self.tell(stats)
        if output and not output.is_stdout:
            kept = f", and kept the earlier one as {output.backup}" if output.backup else ""
            self.say(f"Wrote {output.name}{kept}")
        if self._as_json:
            facts = (
                {"output": output and output.name} | to_builtins(stats or {}) | to_builtins(summary)
            )
            warnings = {"warnings": to_builtins(stats.all_warnings() if stats else [])}
            print(json.dumps(facts | warnings), flush=True)

    def tell(self, stats: RunStats) -> None:
        self.say(*(f"Note: {note}" for note in dict.fromkeys(stats.notes)))
        for damage in stats.damage:  # This run's own is named in full.
            self.warn_of([ResultWarning(WarningType.DAMAGE, damage)])
        self.warn_of(stats.all_warnings())
        if stats.damage or (stats.earlier_damage and self._vouches):
            self._status = Exit.INPUT_DAMAGED

    def warn_of(self, warnings: Iterable[ResultWarning], are_on_stdout: bool = False) -> None:
        """Print those that are new, unless one terminal or mail would then show them twice."""
        new = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(new)
        if are_on_stdout and _is_one_stream():
            return
        for warning in abridged(new, _MOST_WARNINGS):
            self.warn(f"{warning.message} [{warning.type}]")

    def watching(self, batches: Iterable[Item], stats: RunStats) -> Iterator[Item]:
        """Pass the batches on, and print warnings as they arise: a live run may never end."""
        for batch in batches:
            self.warn_of(stats.warnings)
            yield batch

    def warn(self, message: str) -> None:
        self._complain("warning", message)

    def fail_on_attacks(self, so_far: Callable[[], int]) -> None:
        """Say so before any output is written, since its reader may end the run."""
        self._attacks = so_far
        self.fail_on_earlier_damage()

    def fail_on_earlier_damage(self) -> None:
        """For a run whose exit code of 0 would be read as saying that all the input was judged."""
        self._vouches = True

    def _complain(self, severity: str, message: str) -> None:
        self.progress.close()
        print(f"idsctl: {severity}: {printable(message)}", file=sys.stderr)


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
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"unexpected {type(error).__name__}: {error}; set IDSCTL_TRACEBACK=1 to see where"
