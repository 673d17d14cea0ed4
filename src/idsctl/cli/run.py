"""One run of a subcommand: its messages, and the one place where errors become exit codes."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from enum import IntEnum
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self

import pyarrow as pa
import typer

from idsctl.artifacts.default_names import make_way
from idsctl.artifacts.header import to_builtins
from idsctl.artifacts.tables import is_csv
from idsctl.cli.bar import ProgressBar
from idsctl.cli.interrupts import finishing_on_interrupt
from idsctl.cli.options import flag_of
from idsctl.cli.startup import spare_pandas
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, WarningType, abridged
from idsctl.errors import IdsctlError, UsageError, listing
from idsctl.files.discovery import open_inputs
from idsctl.files.input import InputFile
from idsctl.files.output import STDOUT, Output
from idsctl.parallel.pool import ClusterContext, Item, Pool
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
        spare_pandas()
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

    def output(
        self,
        given: str | None,
        default: str,
        inputs: Iterable[InputFile],
        *others: str | Path | None,
    ) -> Output:
        """Check where an artifact is to go. `others` are further files that the run reads."""
        target, is_model = given or default, default.endswith(".joblib")
        if target.lower().endswith(_OTHER_FORMATS) or (is_model and is_csv(target)):
            names = ".joblib" if is_model else ".parquet or .csv"
            raise UsageError(f"{target}: that format is not written here; end the name in {names}")
        if target == STDOUT and self._as_json:
            raise UsageError("--json and -o - both write to stdout; give -o a file")
        if target == STDOUT and sys.stdout.isatty():
            raise UsageError("-o - writes binary data; pipe it into another command")
        if target != STDOUT:
            self._unwritten.append(target)
        output = Output(target, [*(file.argument for file in inputs), *others])
        if not given:
            output.make_way = partial(make_way, default, self._arguments)
            output.make_way()  # So that no long job ends in a refusal.
        return output

    def cluster(self, address: str) -> Pool:
        try:
            from idsctl.parallel.dask_cluster import Cluster
        except ModuleNotFoundError as error:
            raise IdsctlError(
                "--cluster needs Dask: install idsctl with its extra, as idsctl[cluster]"
            ) from error
        cluster = self._to_close.enter_context(closing(Cluster(address)))
        cluster.await_a_worker()
        return cluster

    def processes(self) -> Pool:
        from idsctl.parallel.processes import Processes

        return self._to_close.enter_context(closing(Processes(self.jobs)))

    def elsewhere(
        self, address: str | None, files: list[InputFile], target: Output
    ) -> ClusterContext | None:
        """The cluster that is to read the files, if there is one."""
        if pipes := [file.name for file in files if not file.path]:
            self.refuse(["cluster"], f"reads files on shared storage, and {pipes[0]} is a pipe")
        if pipes or not address:
            return None
        directory = self._to_close.enter_context(target.scratch())
        return ClusterContext(self.cluster(address), directory, self._asked_jobs or 1)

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
