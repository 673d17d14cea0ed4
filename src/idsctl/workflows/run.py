"""One run of a workflow: its inputs, outputs and workers, and its result."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from idsctl.artifacts.default_names import DefaultOutput
from idsctl.artifacts.header import to_builtins
from idsctl.artifacts.table_writer import is_csv
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import IdsctlError, UsageError, flag_of
from idsctl.files.discovery import open_inputs
from idsctl.files.input import InputFile, TemporaryInput
from idsctl.files.output import Output, TemporaryOutput
from idsctl.parallel.pool import ClusterContext, Item, Pool
from idsctl.parallel.threads import usable_cores
from idsctl.workflows.frontend import Default, Frontend

Input = str | InputFile
"""A path, `-`, or a file that holds a DataFrame."""
Target = str | Default | None
"""Where to write a result. With None it goes to a temporary file, to be read back."""
Summary = TypeVar("Summary")

_OTHER_FORMATS = tuple(".tsv .json .jsonl .ndjson .xlsx .html .gz .zst .lz4 .bz2 .xz .zip".split())


@dataclass(frozen=True)
class Result(Generic[Summary]):
    """What a run has written, and what it has to say about that."""

    output: Output | None
    summary: Summary
    stats: RunStats = field(default_factory=RunStats)

    def to_dict(self) -> dict[str, Any]:
        """Return the run's summary, with the keys that `--json` prints."""
        output = {"output": self.output and self.output.name}
        warnings = {"warnings": to_builtins(self.stats.all_warnings())}
        return {**output, **to_builtins(self.stats), **to_builtins(self.summary), **warnings}


class Run(ExitStack):
    """The resources of one run, which are released when it is left as a context manager."""

    def __init__(self, frontend: Frontend, explicit: Collection[str], jobs: int | None) -> None:
        """`explicit` names the options that the caller gave for this run."""
        super().__init__()
        self.frontend, self.progress = frontend, frontend.progress
        self.jobs = jobs or usable_cores()
        self.stats = RunStats()
        """What has been read and skipped."""
        self._explicit, self._jobs_on_workers = explicit, jobs or 1
        self._arguments: list[str] = []

    def is_explicit(self, option: str) -> bool:
        """Whether the caller gave this option for this run."""
        return option in self._explicit

    def refuse(self, options: Iterable[str], reason: str) -> None:
        """Fail if any of these options is explicit. The workflow must ignore the others."""
        for option in filter(self.is_explicit, options):
            raise UsageError(f"{flag_of(option)} {reason}")

    def open(self, inputs: list[Input], may_fail: bool = False) -> list[InputFile]:
        """Open the inputs, and the files in any that are directories."""
        self._arguments = [each for each in inputs if isinstance(each, str)]
        files = open_inputs(inputs, may_fail, self.stats)
        self.frontend.reading(files)
        return files

    def output(
        self, target: Target, default: str, sources: Iterable[Input | Path | None]
    ) -> Output:
        """Check where an artifact is to go. `sources` are all the files that the run reads."""
        if target is None:
            return TemporaryOutput()
        name, is_model = default if target is Default.NAME else target, default.endswith(".joblib")
        if name.lower().endswith(_OTHER_FORMATS) or (is_model and is_csv(name)):
            names = ".joblib" if is_model else ".parquet or .csv"
            raise UsageError(f"{name}: that format is not written here; end the name in {names}")
        if target is Default.NAME:
            output: Output = DefaultOutput(name, self._arguments, paths_of(sources))
        else:
            output = Output(name, paths_of(sources))
        self.frontend.writing(output)
        return output

    def watch(self, batches: Iterable[Item]) -> Iterator[Item]:
        """Pass batches on, and report warnings as they arise, since a live run may never end."""
        for batch in batches:
            self.frontend.warn(self.stats.warnings)
            yield batch

    def processes(self) -> Pool:
        """Return a pool of processes on this machine."""
        from idsctl.parallel.processes import Processes

        return self.enter_context(closing(Processes(self.jobs)))

    def cluster(self, address: str) -> Pool:
        """Connect to a Dask cluster that has at least one worker."""
        try:
            from idsctl.parallel.dask_cluster import Cluster
        except ModuleNotFoundError as error:
            raise IdsctlError(
                "--cluster needs Dask: install idsctl with its extra, as idsctl[cluster]"
            ) from error
        cluster = self.enter_context(closing(Cluster(address)))
        cluster.await_a_worker()
        return cluster

    def cluster_context(
        self, address: str | None, files: list[InputFile], output: Output
    ) -> ClusterContext | None:
        """Return the cluster that is to read the files, if there is one."""
        local = [file for file in files if not file.path or isinstance(file, TemporaryInput)]
        if local:
            what = "no such file" if local[0].path else "a pipe"
            self.refuse(
                ["cluster"], f"reads files on shared storage, and {local[0].name} is {what}"
            )
        if local or not address:
            return None
        directory = self.enter_context(output.scratch())
        return ClusterContext(self.cluster(address), directory, self._jobs_on_workers)


def open_file(argument: Input) -> InputFile:
    """Open the file that an option names."""
    return argument if isinstance(argument, InputFile) else InputFile(argument)


def name_of(argument: Input | None) -> str | None:
    """Return how an option's file is named in provenance."""
    return argument.name if isinstance(argument, InputFile) else argument


def paths_of(sources: Iterable[Input | Path | None]) -> list[str | Path]:
    """Return the paths that an output must not replace, and whose permissions it must respect."""
    stored = (each for each in sources if each and not isinstance(each, TemporaryInput))
    return [each.argument if isinstance(each, InputFile) else each for each in stored]
