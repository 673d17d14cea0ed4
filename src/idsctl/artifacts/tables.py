"""Table artifacts: Parquet in a file, an Arrow stream in a pipe.

The schema's metadata holds the header and the kind's own details. The totals are known only at
the end, so they go in Parquet's footer, or on an empty batch that closes the stream. Other empty
batches carry a live stream's watermark, and its warnings as they arise.
"""

import io
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from idsctl._internal.arrays import is_text
from idsctl.artifacts import model_file, pandas_attrs
from idsctl.artifacts.header import Header, Kind, Shape, from_builtins, read_header, wrong_kind
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import ResultWarning, by_severity, from_format_1_note
from idsctl.errors import DamageError, InputError, listing
from idsctl.files.input import InputFile
from idsctl.files.output import Output
from idsctl.files.parquet import BATCH_ROWS, PARQUET_MAGIC, open_parquet, parquet_batches, reading
from idsctl.flows.time import Watermark
from idsctl.parallel.threads import ordered_map

STREAM_MAGIC = b"\xff\xff\xff\xff"
_MOST_PIECES = 256
_SUFFIXES = (".parquet", ".joblib")

Opened = TypeVar("Opened")
RowCheck = Callable[[pa.RecordBatch], str | None]
"""Returns what is wrong with the rows, if anything."""

_HEADER, _DETAILS, _TOTALS = b"idsctl", b"idsctl.details", b"idsctl.totals"
_IS_LIVE, _SETTLED, _WARNINGS = b"idsctl.live", b"idsctl.settled", b"idsctl.warnings"


def is_csv(name: str) -> bool:
    """Whether an output is named as CSV."""
    return name.lower().endswith(".csv")


def write_table(
    output: Output,
    header: Header,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    details: object = None,
    stats: RunStats | None = None,
    watermark: Watermark | None = None,
) -> None:
    """Write an artifact, or only its rows if the output is named as CSV.

    `stats` is read once `batches` is used up.
    """
    encode, stats = msgspec.json.encode, stats or RunStats()
    metadata = {_HEADER: encode(header), _DETAILS: encode(details)}
    with output.open() as sink:
        if output.is_stdout:
            metadata |= {_IS_LIVE: b"true"} if watermark else {}
            _write_stream(sink, schema.with_metadata(metadata), batches, stats, watermark)
        elif is_csv(output.name):
            from idsctl.files.csv import csv_of_batches  # Polars is slow to import.

            sink.writelines(map(str.encode, csv_of_batches(schema, batches)))
        else:
            schema = schema.with_metadata(metadata)
            with _parquet_writer(sink, schema) as parquet:
                for _ in ordered_map(parquet.write_table, row_groups(batches, schema), workers=1):
                    pass
                attrs = encode(pandas_attrs.to_attrs(header, details, stats))
                # pandas looks for attrs in the Arrow schema, so the footer gets a new one.
                final = schema.with_metadata(metadata | {pandas_attrs.PARQUET_KEY: attrs})
                footer = {_TOTALS: _encoded(stats), b"ARROW:schema": b64encode(final.serialize())}
                parquet.add_key_value_metadata(footer)


def _write_stream(
    sink: BinaryIO,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    stats: RunStats,
    watermark: Watermark | None,
) -> None:
    stream, empty = pa.ipc.new_stream(sink, schema), pa.RecordBatch.from_pylist([], schema)

    def send(batch: pa.RecordBatch, metadata: dict[bytes, bytes] | None = None) -> None:
        stream.write_batch(batch, custom_metadata=metadata)
        sink.flush()

    if watermark:
        watermark.advance = lambda time: send(empty, {_SETTLED: b"%d" % time})
        send(empty)  # The next command waits for the schema, which comes with the first batch.
    sent = 0
    for batch in batches:
        if len(stats.warnings) > sent:
            send(empty, {_WARNINGS: msgspec.json.encode(stats.warnings[sent:])})
            sent = len(stats.warnings)
        send(batch)
    send(empty, {_TOTALS: _encoded(stats)})
    stream.close()


def _encoded(stats: RunStats) -> bytes:
    """Several voters may each bring the same warnings."""
    damage = [*dict.fromkeys(stats.earlier_damage)]
    once = replace(stats, earlier_damage=damage, warnings=by_severity(stats.warnings))
    once.findings = [*dict.fromkeys(stats.findings)]
    return msgspec.json.encode(once)


def _parquet_writer(sink: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        sink,
        schema,
        compression="lz4",
        use_dictionary=[column.name for column in schema if is_text(column.type)],
        dictionary_pagesize_limit=1 << 14,  # Give up early on columns whose values seldom repeat.
        write_statistics=["start", "score", "attack"],
        write_page_checksum=True,
    )


def row_groups(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, least: int = BATCH_ROWS
) -> Iterator[pa.Table]:
    """Gather small batches into tables of a good size."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        waiting.append(batch)
        rows += len(batch)
        if len(waiting) > _MOST_PIECES:  # A batch of one row takes the memory of a hundred.
            waiting = [pa.concat_batches(waiting)]
        if rows >= least:
            yield pa.Table.from_batches(waiting, schema)
            waiting, rows = [], 0
    if rows:
        yield pa.Table.from_batches(waiting, schema)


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
        self.header = read_header(self._stored(_HEADER, dict[str, Any]), self.name)
        self.stats = self._migrated(self._stored(_TOTALS, RunStats))
        """Of a stream's totals only the warnings are known before its last batch."""
        self.watermark = Watermark() if file.is_live and _IS_LIVE in metadata else None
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
        return {key: self._metadata[key] for key in (_HEADER, _DETAILS, _TOTALS)}

    def details(self, shape: type[Shape]) -> Shape:
        """Return the metadata that is particular to its kind."""
        return self._stored(_DETAILS, shape)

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
            return batch[column.name].cast(column.type)
        except pa.ArrowException as error:
            raise self._edited(f"its column {column.name} is not of type {column.type}") from error

    def _edited(self, fault: str) -> DamageError:
        return DamageError(
            f"{self.name}: {fault}; write it again with `{self.header.kind.command}`"
        )

    def _streamed(self) -> Iterator[pa.RecordBatch]:
        with reading(self.name):
            for batch, metadata in self._stream.iter_batches_with_custom_metadata():
                if metadata and _TOTALS in metadata:
                    stats = msgspec.json.decode(metadata[_TOTALS], type=RunStats)
                    self.stats = self._migrated(stats)
                    return
                if metadata and _WARNINGS in metadata:
                    new = msgspec.json.decode(metadata[_WARNINGS], type=list[ResultWarning])
                    self.stats.warnings += new
                if metadata and _SETTLED in metadata and self.watermark:
                    self.watermark.advance(msgspec.json.decode(metadata[_SETTLED], type=int))
                batch.validate(full=True)
                yield batch
        raise DamageError(f"{self.name}: the stream was cut short; the command before this failed")

    def _migrated(self, stats: RunStats) -> RunStats:
        if self.header.format_version > 1:
            return stats
        voters = self._stored(_DETAILS, _WithVoters).skills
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
    if stream is None and pandas_attrs.PARQUET_KEY in metadata:  # pandas has saved it.
        with reading(file.name):
            parts = pandas_attrs.from_attrs(metadata[pandas_attrs.PARQUET_KEY]) or ()
        keys = _HEADER, _DETAILS, _TOTALS
        metadata = dict(zip(keys, map(msgspec.json.encode, parts), strict=False)) | metadata
        schema = pandas_attrs.restored_schema(schema)
    return TableArtifact(file, schema, metadata, stream) if _HEADER in metadata else None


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
