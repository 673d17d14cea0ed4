"""Writing a table artifact: Parquet in a file, and an Arrow stream in a pipe."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from idsctl._internal.arrays import is_text
from idsctl.artifacts import metadata_keys, pandas_attrs
from idsctl.artifacts.header import Header
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import by_severity
from idsctl.files.output import Output
from idsctl.files.parquet import BATCH_ROWS
from idsctl.flows.time import Watermark
from idsctl.parallel.threads import ordered_map

_MAX_PIECES = 256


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
    metadata = {metadata_keys.HEADER: encode(header), metadata_keys.DETAILS: encode(details)}
    with output.open() as sink:
        if output.is_stdout:
            metadata |= {metadata_keys.IS_LIVE: b"true"} if watermark else {}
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
                footer = {
                    metadata_keys.STATS: _encoded(stats),
                    b"ARROW:schema": b64encode(final.serialize()),
                }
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
        watermark.advance = lambda time: send(empty, {metadata_keys.WATERMARK: b"%d" % time})
        send(empty)  # The next command waits for the schema, which comes with the first batch.
    sent = 0
    for batch in batches:
        if len(stats.warnings) > sent:
            send(empty, {metadata_keys.WARNINGS: msgspec.json.encode(stats.warnings[sent:])})
            sent = len(stats.warnings)
        send(batch)
    send(empty, {metadata_keys.STATS: _encoded(stats)})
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
        if len(waiting) > _MAX_PIECES:  # A batch of one row takes the memory of a hundred.
            waiting = [pa.concat_batches(waiting)]
        if rows >= least:
            yield pa.Table.from_batches(waiting, schema)
            waiting, rows = [], 0
    if rows:
        yield pa.Table.from_batches(waiting, schema)
