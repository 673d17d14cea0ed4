"""From input files to sources of flows, passing over what a directory holds beside them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa

from idsctl._internal.arrays import has_numbers, is_number
from idsctl.artifacts import model_file
from idsctl.artifacts.header import Kind, wrong_kind
from idsctl.artifacts.tables import TableArtifact, find_artifact
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError
from idsctl.files.decompression import MOST_CAPTURE_GROWTH
from idsctl.files.input import ChunkReader, InputFile
from idsctl.files.parquet import up_to_damage
from idsctl.flows.columns import COLUMNS
from idsctl.flows.labels import class_names, with_labels
from idsctl.flows.origin import UNKNOWN_LAYOUT, FlowOrigin
from idsctl.readers.capture.magic import is_capture
from idsctl.readers.options import ReadOptions
from idsctl.readers.source import Source
from idsctl.readers.tables.parsers.base import NoFlowsError

_COMPARED_BYTES = 1 << 16

Unfit = dict[Source, InputError]


class NothingToReadError(InputError):
    """Every file was passed over. The message is that of the first."""


def open_sources(
    files: list[InputFile],
    reading: ReadOptions,
    stats: RunStats,
    check: Callable[[Source], None] | None,
) -> list[Source]:
    """Capture files make one source, since flows may run on from one into the next.

    Those that fail the check are passed over. Without one, it is those unlike the rest.
    """
    files = list(_without_copies(files, stats))
    stored = [file for file in files if file.path and is_capture(file.head)]
    names = {Path(file.name).name for file in files}
    sources: list[Source] = []
    refusals: list[InputError] = []
    if not stored and reading.resume and reading.resume.has_overdue:
        sources.append(_open_captures([], reading))
    for file in files:
        if not is_capture(file.head):
            try:
                sources.append(_open_table(file, reading, names))
            except InputError as error:
                if not (file.is_in_directory or isinstance(error, NoFlowsError)):
                    raise
                refusals.append(error)
        elif not file.path or file is stored[0]:
            sources.append(_open_captures(stored if file.path else [file], reading))
    unfit = _misfits(sources, check) if check else _strangers(sources, files)
    refusals += unfit.values()
    for refusal in refusals:
        stats.skip_file(refusal, is_damage=not isinstance(refusal, NoFlowsError))
    if len(unfit) == len(sources):
        raise NothingToReadError(*refusals[0].args)
    return [source for source in sources if source not in unfit]


def _strangers(sources: list[Source], files: list[InputFile]) -> Unfit:
    if all(source.origin.layout == UNKNOWN_LAYOUT for source in sources):
        return {}
    listed = {file.name for file in files if file.is_in_directory}
    return {
        source: InputError(f"{source.name}: unlike the rest, of no known layout")
        for source in sources
        if source.origin.layout == UNKNOWN_LAYOUT and source.name in listed
    }


def _misfits(sources: list[Source], check: Callable[[Source], None]) -> Unfit:
    unfit = {}
    for source in sources:
        try:
            check(source)
        except InputError as refusal:
            unfit[source] = refusal
    return unfit


def _open_captures(files: list[InputFile], reading: ReadOptions) -> Source:
    from idsctl.readers.capture.source import CaptureSource  # numba is slow to import.

    return CaptureSource(files, reading)


def _open_table(file: InputFile, reading: ReadOptions, others: set[str]) -> Source:
    if file.fault:
        raise InputError(file.fault)
    artifact = find_artifact(file)
    kind = artifact.header.kind if artifact else Kind.MODEL if model_file.is_model(file) else None
    if kind is None:
        from idsctl.readers.tables.source import TableSource  # Polars is slow to import.

        return TableSource(file, reading)
    if artifact is None or kind != Kind.FLOWS:
        refusal = wrong_kind(file.name, kind, Kind.FLOWS)
        raise NoFlowsError(str(refusal)) if file.is_in_directory else refusal
    made_from = {Path(name).name for name in artifact.header.provenance.inputs}
    if file.is_in_directory and made_from <= others - {Path(file.name).name}:
        raise NoFlowsError(f"{file.name}: prepared from the other inputs")
    return _PreparedSource(artifact, reading)


def _without_copies(files: list[InputFile], stats: RunStats) -> Iterator[InputFile]:
    """A copy would repeat every flow id, and put the same flows on both sides of a split."""
    by_beginning: dict[int, list[InputFile]] = {}
    for file in files:
        is_comparable = len(files) > 1 and file.path and not file.fault
        peers = by_beginning.setdefault(hash(next(_pieces(file))), []) if is_comparable else []
        if original := next((peer for peer in peers if _is_copy(file, peer)), None):
            stats.notes.append(f"{file.name}: the same as {original.name}, so read once")
        else:
            peers.append(file)
            yield file


def _is_copy(file: InputFile, original: InputFile) -> bool:
    """Whether compressed or not. Parts of a table may differ by their directories alone."""
    if "=" in file.argument and Path(file.argument).parent != Path(original.argument).parent:
        return False
    return all(one == other for one, other in zip_longest(_pieces(file), _pieces(original)))


def _pieces(file: InputFile) -> Iterator[bytes]:
    space = memoryview(bytearray(_COMPARED_BYTES))
    with ChunkReader(file, MOST_CAPTURE_GROWTH) as reader:
        while arrived := reader.read_into(space):
            yield bytes(space[:arrived])


def _declared_columns(stored: pa.Schema, origin: FlowOrigin) -> pa.Schema:
    """Flows with a profile have our own columns. Several inputs may have widened their numbers."""
    own = (COLUMNS[name] for name in stored.names if origin.profile and name in COLUMNS)
    retyped = [it.name for it in own if not (is_number(it.type) and has_numbers(stored, it.name))]
    return pa.schema({name: COLUMNS[name].type for name in ("flow_id", "label", *retyped)})


class _PreparedSource:
    awaits_context = False

    def __init__(self, artifact: TableArtifact, reading: ReadOptions) -> None:
        origin = artifact.details(FlowOrigin)
        artifact.require(_declared_columns(artifact.schema, origin), filled=["flow_id"])
        if reading.label_column not in (None, "label", origin.label_column):
            raise InputError(
                f"{artifact.name}: these flows are already prepared; "
                "give --label-column to `idsctl prepare`, with the original table"
            )
        self.name = artifact.name
        self.schema = artifact.schema
        self.origin = replace(origin, benign=sorted({*origin.benign, *reading.benign}))
        self._artifact = artifact
        if artifact.watermark:
            artifact.watermark.advance = lambda time: reading.watermark.advance(time)

    def batches(self, stats: RunStats) -> Iterator[pa.RecordBatch]:
        file = self._artifact.file
        if file.records_before:  # An artifact is never added to.
            file.records = file.records_before
            return
        for batch in up_to_damage(self._artifact.batches(), file, stats):
            file.records += len(batch)
            stats.warn_early(self._artifact.stats.warnings)
            yield with_labels(batch, class_names(batch["label"], self.origin.benign))
        stats.inherit(self._artifact.stats)
