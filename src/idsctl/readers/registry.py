"""The registry of readers, and the opening of input files with them.

A new reader is one module and one entry in `READERS`. The module is imported only for a file that
may be its own, and offers two functions:

- `open_source(files, options, resume)` returns a `Source`, or None to pass the file on;
- `is_truncated(file)` tells an incremental run whether the file is still being written.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError
from idsctl.files.duplicates import without_copies
from idsctl.files.input import InputFile
from idsctl.flows.origin import UNKNOWN_LAYOUT
from idsctl.readers.capture.magic import is_capture
from idsctl.readers.checkpoint import Resume
from idsctl.readers.options import ReadOptions
from idsctl.readers.prepared_flows import PreparedSource, may_be_artifact
from idsctl.readers.source import Source, source_schema
from idsctl.readers.tables.parsers.base import NoFlowsError


@dataclass(frozen=True)
class Reader:
    """One kind of input."""

    module: str
    accepts: Callable[[bytes], bool]
    """Whether a file that begins with these bytes may be of this kind."""
    joins_files: bool = False
    """Whether all its files make one source, since flows run on from one into the next."""


READERS = {
    "capture": Reader("idsctl.readers.capture.source", is_capture, joins_files=True),
    "prepared": Reader("idsctl.readers.prepared_flows", may_be_artifact),
    "table": Reader("idsctl.readers.tables.source", lambda head: True),
}
"""In the order in which they are tried."""


class NothingToReadError(InputError):
    """Every file was passed over. The message is that of the first."""


def open_sources(
    files: list[InputFile], options: ReadOptions, resume: Resume | None, stats: RunStats
) -> list[Source]:
    """Open the files, passing over whatever a directory holds beside flows.

    An incremental run also passes over what the model cannot score, lest one file stop all others.
    """
    files = [*without_copies(files, stats)]
    names = {Path(file.name).name for file in files}
    groups = _grouped(files)
    sources: list[Source] = []
    refusals: list[InputError] = []
    if resume and resume.has_overdue and READERS["capture"] not in groups:
        sources.append(import_module(READERS["capture"].module).open_source([], options, resume))
    for group in groups.values():
        try:
            source = _open(group, options, resume)
            if isinstance(source, PreparedSource):
                source.check_not_among(names)
            sources.append(source)
        except InputError as error:
            if not (group[0].is_in_directory or isinstance(error, NoFlowsError)):
                raise
            refusals.append(error)
    unfit = _unfit_for_model(sources, options) if resume else _of_unknown_layout(sources, files)
    refusals += unfit.values()
    for refusal in refusals:
        stats.skip_file(refusal, is_damage=not isinstance(refusal, NoFlowsError))
    if len(unfit) == len(sources):
        raise NothingToReadError(*refusals[0].args)
    return [source for source in sources if source not in unfit]


def is_truncated(file: InputFile) -> bool:
    """Whether a file breaks off within a record, as its reader sees it."""
    return bool(import_module(_readers_of(file)[0].module).is_truncated(file))


def _readers_of(file: InputFile) -> list[Reader]:
    return [reader for reader in READERS.values() if reader.accepts(file.head)]


def _grouped(files: list[InputFile]) -> dict[Reader | InputFile, list[InputFile]]:
    """The files of each source. A pipe always stands alone."""
    groups: dict[Reader | InputFile, list[InputFile]] = {}
    for file in files:
        reader = _readers_of(file)[0]
        groups.setdefault(reader if reader.joins_files and file.path else file, []).append(file)
    return groups


def _open(files: list[InputFile], options: ReadOptions, resume: Resume | None) -> Source:
    if files[0].fault:
        raise InputError(files[0].fault)
    modules = (import_module(reader.module) for reader in _readers_of(files[0]))
    sources: Iterator[Source | None] = (
        module.open_source(files, options, resume) for module in modules
    )
    return next(filter(None, sources))


def _of_unknown_layout(sources: list[Source], files: list[InputFile]) -> dict[Source, InputError]:
    """A directory's tables of unknown layout, if there is anything else to read."""
    if all(source.origin.layout == UNKNOWN_LAYOUT for source in sources):
        return {}
    listed = {file.name for file in files if file.is_in_directory}
    return {
        source: InputError(f"{source.name}: unlike the rest, of no known layout")
        for source in sources
        if source.origin.layout == UNKNOWN_LAYOUT and source.name in listed
    }


def _unfit_for_model(sources: list[Source], options: ReadOptions) -> dict[Source, InputError]:
    unfit = {}
    for source in sources:
        try:
            if options.expected:
                options.expected.check(source_schema(source, options), source.origin, source.name)
        except InputError as refusal:
            unfit[source] = refusal
    return unfit
