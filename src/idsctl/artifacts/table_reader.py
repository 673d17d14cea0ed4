"""Opening a table artifact, and checking its rows, which another tool may have edited."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from idsctl.artifacts import metadata_keys, model_file, pandas_attrs
from idsctl.artifacts.header import Kind, Shape, from_builtins, read_header, wrong_kind
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, from_format_1_note
from idsctl.errors import DamageError, InputError, listing
from idsctl.files.input import InputFile
from idsctl.files.parquet import PARQUET_MAGIC, open_parquet, parquet_batches, reading
from idsctl.flows.time import Watermark

STREAM_MAGIC = b"\xff\xff\xff\xff"
_SUFFIXES = (".parquet", ".joblib")

Opened = TypeVar("Opened")
RowCheck = Callable[[pa.RecordBatch], str | None]
"""Returns what is wrong with the rows, if anything."""


@dataclass(frozen=True)
class _WithVoters:
    """As much of any table's details as the migration of its warnings needs."""

    skills: dict[str, float] = field(default_factory=dict)


class TableArtifact:
    """A table that idsctl wrote, opened for reading."""

    def __init__(self, file: InputFile, schema: pa.Schema, metadata: Any, stream: Any) -> None:
        self.file = file
        self.name = file.name
        self.schema = schema.remove_metadata()
        self._metadata = metadata
        self._stream = stream
        self.header = read_header(self._stored(metadata_keys.HEADER, dict[str, Any]), self.name)
        self.stats = self._migrated(self._stored(metadata_keys.STATS, RunStats))
        """Of a stream's totals only the warnings are known before its last batch."""
        self.watermark = Watermark() if file.is_live and metadata_keys.IS_LIVE in metadata else None
        """Advances between the batches of a live stream."""
        self._filled: list[str] = []
        self._check: RowCheck | None = None
        if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
            raise self._edited(f"has several columns called {listing(repeated)}")

    def __reduce__(self) -> tuple[Any, ...]:
        required = {"schema": self.schema, "_filled": self._filled, "_check": self._check}
        return find_artifact, (self.file,), required

    @property
    def is_stream(self) -> bool:
        """Whether it is an Arrow stream, which can be read only once."""
        return self._stream is not None

    @property
    def rows(self) -> int:
        """The number of rows, which a stream cannot tell."""
        with open_parquet(self.file) as parquet:
            return int(parquet.metadata.num_rows)

    @property
    def metadata(self) -> dict[bytes, bytes]:
        """The header, details and statistics as they are stored."""
        return {
            key: self._metadata[key]
            for key in (metadata_keys.HEADER, metadata_keys.DETAILS, metadata_keys.STATS)
        }

    def details(self, shape: type[Shape]) -> Shape:
        """Return the metadata that is particular to its kind."""
        return self._stored(metadata_keys.DETAILS, shape)

    def expect(self, kind: Kind) -> None:
        """Refuse an artifact of another kind."""
        if self.header.kind != kind:
            raise wrong_kind(self.name, self.header.kind, kind)

    def require(
        self, columns: pa.Schema, filled: Iterable[str] = (), check: RowCheck | None = None
    ) -> None:
        """Say what the rows must be like, since another tool may have edited them.

        The batches then have these columns in these types, with no null in those that are `filled`.
        """
        if missing := [name for name in columns.names if name not in self.schema.names]:
            raise self._edited(f"lacks {listing(missing)}")
        for column in columns:
            self.schema = self.schema.set(self.schema.get_field_index(column.name), column)
        self._filled, self._check = [*filled], check

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows, checked as `require` has asked."""
        every = self._streamed() if self.is_stream else parquet_batches(self.file)
        return (self._checked(batch.replace_schema_metadata()) for batch in every if len(batch))

    def read(self) -> pa.Table:
        """Return all the rows as one table."""
        return pa.Table.from_batches(self.batches(), self.schema)

    def _checked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch.schema != self.schema:
            batch = pa.record_batch([self._cast(batch, it) for it in self.schema], self.schema)
        if blank := [name for name in self._filled if batch[name].null_count]:
            raise self._edited(f"has missing values in {listing(blank)}")
        if self._check and (fault := self._check(batch)):
            raise self._edited(fault)
        return batch

    def _cast(self, batch: pa.RecordBatch, column: pa.Field) -> pa.Array:
        try:
            is_time = pa.types.is_timestamp(batch[column.name].type)  # It may have nanoseconds.
            return batch[column.name].cast(column.type, safe=not is_time)
        except pa.ArrowException as error:
            raise self._edited(f"its column {column.name} is not of type {column.type}") from error

    def _edited(self, fault: str) -> DamageError:
        return DamageError(
            f"{self.name}: {fault}; write it again with `{self.header.kind.command}`"
        )

    def _streamed(self) -> Iterator[pa.RecordBatch]:
        with reading(self.name):
            for batch, metadata in self._stream.iter_batches_with_custom_metadata():
                if metadata and metadata_keys.STATS in metadata:
                    stats = msgspec.json.decode(metadata[metadata_keys.STATS], type=RunStats)
                    self.stats = self._migrated(stats)
                    return
                if metadata and metadata_keys.WARNINGS in metadata:
                    new = msgspec.json.decode(
                        metadata[metadata_keys.WARNINGS], type=list[ResultWarning]
                    )
                    self.stats.warnings += new
                if metadata and metadata_keys.WATERMARK in metadata and self.watermark:
                    self.watermark.advance(
                        msgspec.json.decode(metadata[metadata_keys.WATERMARK], type=int)
                    )
                batch.validate(full=True)
                yield batch
        raise DamageError(f"{self.name}: the stream was cut short; the command before this failed")

    def _migrated(self, stats: RunStats) -> RunStats:
        if self.header.format_version > 1:
            return stats
        voters = self._stored(metadata_keys.DETAILS, _WithVoters).skills
        found = {note: from_format_1_note(note, voters) for note in stats.notes}
        notes = [note for note in stats.notes if not found[note]]
        return replace(stats, notes=notes, warnings=[*filter(None, found.values())])

    def _stored(self, key: bytes, shape: type[Shape]) -> Shape:
        with reading(self.name):
            return from_builtins(
                msgspec.json.decode(self._metadata.get(key, b"{}")), shape, self.name
            )


def find_artifact(file: InputFile) -> TableArtifact | None:
    """Open the file if it is a table that idsctl wrote."""
    stream = None
    if file.head.startswith(PARQUET_MAGIC):
        with open_parquet(file) as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata.metadata
    elif file.head.startswith(STREAM_MAGIC):
        with reading(file.name):
            stream = pa.ipc.open_stream(
                io.BufferedReader(file.open()) if file.is_live else file.open()
            )
        schema, metadata = stream.schema, stream.schema.metadata
    else:
        return None
    metadata = metadata or {}
    if is_from_pandas := stream is None and pandas_attrs.PARQUET_KEY in metadata:
        with reading(file.name):
            parts = pandas_attrs.from_attrs(metadata[pandas_attrs.PARQUET_KEY]) or ()
        keys = metadata_keys.HEADER, metadata_keys.DETAILS, metadata_keys.STATS
        metadata = dict(zip(keys, map(msgspec.json.encode, parts), strict=False)) | metadata
        schema = pandas_attrs.restored_schema(schema)
    if metadata_keys.HEADER not in metadata:
        return None
    artifact = TableArtifact(file, schema, metadata, stream)
    if is_from_pandas:
        artifact.stats = pandas_attrs.without_periods(artifact.stats)
    return artifact


def open_artifact(file: InputFile, kind: Kind) -> TableArtifact:
    """Open a table of the given kind, and refuse any other file."""
    if file.fault:
        raise DamageError(file.fault)
    artifact = find_artifact(file)
    if artifact is None:
        raise wrong_kind(file.name, Kind.MODEL if model_file.is_model(file) else None, kind)
    artifact.expect(kind)
    return artifact


def _is_known(file: InputFile) -> bool:
    with suppress(InputError):
        return bool(find_artifact(file)) or model_file.is_model(file)
    return False


def open_valid(
    files: list[InputFile], opener: Callable[[InputFile], Opened], stats: RunStats
) -> list[Opened]:
    """Open each file that can be opened, and note the others in `stats`.

    Neither one sensor's broken file nor a directory's stray one stops the others.
    """
    opened, refusals = [], []
    for file in files:
        try:
            opened.append(opener(file))
        except InputError as error:
            if not (file.is_in_directory or isinstance(error, DamageError)):
                raise
            # What is named like an artifact was most likely one, until its beginning was damaged.
            is_lost = file.name.endswith(_SUFFIXES) and not _is_known(file)
            refusals.append(DamageError(*error.args) if is_lost else error)
    if not opened:
        raise refusals[0]
    for refusal in refusals:
        stats.skip_file(refusal, is_damage=isinstance(refusal, DamageError))
    return opened
