"""A table or a sensor's log as a source of flows."""

from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from idsctl._internal.arrays import hash_columns
from idsctl.diagnostics.stats import RunStats
from idsctl.diagnostics.warnings import WarningType
from idsctl.errors import InputError
from idsctl.files.input import InputFile
from idsctl.files.parquet import PARQUET_MAGIC, check_width
from idsctl.flows.columns import COLUMNS, allows_context
from idsctl.flows.origin import UNKNOWN_LAYOUT, FlowOrigin
from idsctl.flows.time import Watermark
from idsctl.parallel.threads import ordered_map
from idsctl.readers.checkpoint import Resume
from idsctl.readers.options import ReadOptions
from idsctl.readers.tables.dialect_mapping import DialectMapping
from idsctl.readers.tables.generic_mapping import GenericMapping
from idsctl.readers.tables.label_column import find_label
from idsctl.readers.tables.parsers import lines
from idsctl.readers.tables.parsers.base import NoFlowsError, ParsedRows, TableParser
from idsctl.readers.tables.parsers.delimited import DelimitedParser
from idsctl.readers.tables.parsers.json_lines import JsonLinesParser, is_json
from idsctl.readers.tables.parsers.parquet import ParquetParser
from idsctl.readers.tables.row_stats import RowStats
from idsctl.readers.tables.timestamps import check_zone

Columns = dict[str, pa.Array]


def open_source(
    files: list[InputFile], options: ReadOptions, resume: Resume | None
) -> "TableSource":
    """Open one table or sensor log."""
    (file,) = files
    return TableSource(file, options)


def is_truncated(file: InputFile) -> bool:
    """Whether the table ends within a line."""
    return not file.ends_with(b"\n", b"\r")


class TableSource:
    watermark: Watermark | None = None

    def __init__(self, file: InputFile, reading: ReadOptions) -> None:
        if reading.timezone:
            check_zone(reading.timezone)
        self.name = file.name
        self._file = file
        self._jobs = reading.jobs
        self._parser = open_parser(file)
        head = self._first_rows()

        self._label_reader = find_label(self._parser.names, head.columns, reading, self.name)
        self._label_columns = self._label_reader.columns if self._label_reader else set()
        for at in self._label_columns:
            del head.columns[at]
        known = DialectMapping.find(self._parser, head, reading.timezone, self.name)
        self._layout = known or GenericMapping(
            self._parser, head, reading.expected.encoding if reading.expected else None
        )
        self._is_one_way = known is not None and known.dialect.is_one_way
        self._time_warnings = known.time_warnings if known else []

        name, profile = (
            (known.dialect.name, known.dialect.profile) if known else (UNKNOWN_LAYOUT, None)
        )
        self.origin = FlowOrigin(name, profile, reading.label_column, reading.benign)
        first, last = ((name, COLUMNS[name].type) for name in ("flow_id", "label"))
        self.schema = pa.schema([first, *self._layout.fields, last])
        is_log = known is not None and known.dialect.is_sensor_log
        wanted = is_log if reading.context is None else reading.context
        self.awaits_context = wanted and known is not None and allows_context(self.schema)

    def batches(self, stats: RunStats) -> Iterator[pa.RecordBatch]:
        records = self._records(self._file.digest, stats)
        yield from map(self._to_batch, _stitched(records)) if self._is_one_way else records

    def _records(self, identity: int, stats: RunStats) -> Iterator[Any]:
        """One-way records as columns, to be paired first; any other rows as finished flows."""

        def read(chunk: Any) -> tuple[Any, ParsedRows]:
            rows = self._parser.read(
                chunk, self._layout.wanted | self._label_columns, self._layout.numeric
            )
            rows.drop_up_to(self._file.records_before)
            columns = self._layout.convert(rows)
            columns["flow_id"] = pa.array(hash_columns(identity, rows.row_numbers))
            columns["label"] = self._labels(rows)
            return columns if self._is_one_way else self._to_batch(columns), rows

        account, notes = RowStats(self.name, self._parser.row_word), list(self._layout.notes)
        workers = self._jobs if self._jobs > 1 else 0
        for records, rows in ordered_map(read, self._parser.chunks(stats), workers):
            account.add(rows)
            self._file.records = max(self._file.records, self._file.records_before, rows.last)
            notes += (note for note in rows.notes if note not in notes)
            yield records
        stats.add(account.stats())
        stats.notes += (f"{self.name}: {note}" for note in notes)
        for warning in self._time_warnings:
            stats.warn(WarningType.TIMESTAMPS, f"{self.name}: {warning}")

    def _labels(self, rows: ParsedRows) -> pa.Array:
        if self._label_reader:
            return self._label_reader.read(rows.columns, self.name)
        return pa.nulls(len(rows.row_numbers), pa.string())

    def _to_batch(self, columns: Columns) -> pa.RecordBatch:
        arrays = [columns["flow_id"], *self._layout.complete(columns), columns["label"]]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _first_rows(self) -> ParsedRows:
        trial, account = RunStats(), RowStats(self.name, self._parser.row_word)
        for chunk in self._parser.chunks(trial):
            rows = self._parser.read(chunk, range(len(self._parser.names)))
            if len(rows.row_numbers):
                return rows
            account.add(rows)
        if damage := account.stats().damage + trial.damage:
            raise InputError(f"{damage[0]}; no flow could be read")
        raise NoFlowsError(f"{self.name}: the table has no rows")


def open_parser(file: InputFile, comment_pattern: str | None = None) -> TableParser:
    """`comment_pattern` is a pattern for lines of text that are no rows."""
    parser: TableParser
    if file.head.startswith(PARQUET_MAGIC):
        parser = ParquetParser(file)
    else:
        head = lines.head(file)
        parser = (
            JsonLinesParser(file, head)
            if is_json(head)
            else DelimitedParser(file, head, comment_pattern)
        )
    check_width(len(parser.names), file.name)
    return parser


def _stitched(records: Iterator[Columns]) -> Iterator[Columns]:
    from idsctl.readers.tables.biflow import stitch  # numba is slow to import.

    for flows in stitch(map(pl.DataFrame, records)):
        yield {column.name: lines.to_arrow(column) for column in flows}
