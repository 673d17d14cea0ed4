"""Flows that idsctl has already prepared, as a source."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import has_numbers, hash_columns, is_number, to_mask
from idsctl.artifacts.header import Kind, wrong_kind
from idsctl.artifacts.model_file import PICKLE_MAGIC, is_model
from idsctl.artifacts.table_reader import STREAM_MAGIC, TableArtifact, find_artifact
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError, listing
from idsctl.files.input import InputFile
from idsctl.files.parquet import PARQUET_MAGIC, parquet_batches, up_to_damage
from idsctl.flows.columns import COLUMNS, by_name, may_be_feature, name_key
from idsctl.flows.labels import class_names, with_labels
from idsctl.flows.origin import PREPARED, FlowOrigin
from idsctl.readers.checkpoint import Resume
from idsctl.readers.options import ReadOptions
from idsctl.readers.tables.parsers.base import NoFlowsError

_MAX_REPAIRED = 6
"""A faulty value in a log leaves at most this many of a flow's columns blank."""
_EXACT = ("duration", "src_port", "dst_port", "protocol")
"""Numbers that host context needs in their declared types, which pandas may have changed."""


def may_be_artifact(head: bytes) -> bool:
    """Whether a file's first bytes are those of any kind of artifact."""
    return head.startswith((PARQUET_MAGIC, STREAM_MAGIC, PICKLE_MAGIC))


def open_source(
    files: list[InputFile], options: ReadOptions, resume: Resume | None
) -> "PreparedSource | None":
    """Open a flows artifact and refuse any other kind. Return None if the file is no artifact."""
    (file,) = files
    artifact = find_artifact(file)
    kind = artifact.header.kind if artifact else Kind.MODEL if is_model(file) else None
    if artifact and kind == Kind.FLOWS:
        return PreparedSource(artifact, options)
    if kind:
        refusal = wrong_kind(file.name, kind, Kind.FLOWS)
        raise NoFlowsError(str(refusal)) if file.is_in_directory else refusal
    return None


def is_truncated(file: InputFile) -> bool:
    """Whether the file lacks the footer that ends a Parquet file."""
    return not file.ends_with(PARQUET_MAGIC)


class PreparedSource:
    """The flows of an artifact, which keep the host context that they have."""

    awaits_context = False

    def __init__(self, artifact: TableArtifact, options: ReadOptions) -> None:
        origin = artifact.details(FlowOrigin)
        declared = _declared_columns(artifact.schema, origin)
        artifact.require(declared, filled={"flow_id"} & {*declared.names})
        if options.label_column not in (None, "label", origin.label_column):
            raise InputError(
                f"{artifact.name}: these flows are already prepared; "
                "give --label-column to `idsctl prepare`, with the original table, "
                "or call the column label"
            )
        self.name = artifact.name
        first, last = (pa.field(name, COLUMNS[name].type) for name in ("flow_id", "label"))
        self._partial = _partial_columns(artifact) if origin.layout == PREPARED else []
        taken = {"flow_id", "label", *self._partial}
        others = (field for field in artifact.schema if name_key(field.name) not in taken)
        self.schema = pa.schema([first, *others, last])
        self.origin = replace(origin, benign=sorted({*origin.benign, *options.benign}))
        self.watermark = artifact.watermark
        self._artifact = artifact

    def check_not_among(self, names: set[str]) -> None:
        """Refuse a directory's flows if the files that they came from are being read as well."""
        made_from = {Path(name).name for name in self._artifact.header.provenance.inputs}
        is_repeat = made_from and made_from <= names - {Path(self.name).name}
        if is_repeat and self._artifact.file.is_in_directory:
            raise NoFlowsError(f"{self.name}: prepared from the other inputs")

    def batches(self, stats: RunStats) -> Iterator[pa.RecordBatch]:
        """Yield the flows, and take over the statistics of the run that prepared them."""
        file = self._artifact.file
        if file.records_before:  # An artifact is never added to.
            file.records = file.records_before
            return
        for batch in up_to_damage(self._artifact.batches(), file, stats):
            if batch.schema != self.schema:
                batch = self._completed(batch, file.records)
            file.records += len(batch)
            stats.warn_early(self._artifact.stats.warnings)
            yield with_labels(batch, class_names(batch["label"], self.origin.benign))
        stats.inherit(self._artifact.stats)
        if self._partial:
            lacking = listing(self._partial, 30)
            stats.notes.append(f"{self.name}: left out, as some of its flows lack them: {lacking}")

    def _completed(self, flows: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """Put back the `flow_id` and `label` that a user may have dropped or moved."""
        rows = np.arange(first_row, first_row + len(flows))
        supplied = {
            "flow_id": hash_columns(self._artifact.file.digest, rows),
            "label": pa.nulls(len(flows), pa.string()),
        }
        columns = supplied | dict(zip(flows.column_names, flows.columns, strict=True))
        if "label" not in flows.column_names and (found := by_name(flows, ["label"])).num_columns:
            columns["label"] = found[0].cast(pa.string())
        return pa.record_batch([columns[name] for name in self.schema.names], self.schema)


def _partial_columns(artifact: TableArtifact) -> list[str]:
    """Name the features that `pandas.concat` left blank for the flows of a source without them.

    They are then left out, as they are when those sources are given as a list.
    """
    features = [name for name in artifact.schema.names if name in COLUMNS and may_be_feature(name)]
    partial = np.zeros(len(features), bool)
    for flows in () if artifact.is_stream else parquet_batches(artifact.file, features):
        if sum(column.null_count > 0 for column in flows.columns) > _MAX_REPAIRED:
            blank = np.column_stack([to_mask(column.is_null()) for column in flows.columns])
            partial |= blank[blank.sum(axis=1) > _MAX_REPAIRED].any(axis=0)
    return [*compress(features, partial)]


def _declared_columns(stored: pa.Schema, origin: FlowOrigin) -> pa.Schema:
    """Flows with a profile have our own columns. Several inputs may have widened their numbers."""
    own = [name for name in stored.names if origin.profile and name in COLUMNS]
    widened = {it for it in own if is_number(COLUMNS[it].type) and has_numbers(stored, it)}
    exact = {*own} - (widened - {*_EXACT}) | {"flow_id", "label"}
    return pa.schema({name: COLUMNS[name].type for name in stored.names if name in exact})
