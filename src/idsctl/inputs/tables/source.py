"""A table or a sensor's log as a source of flows."""

import hashlib
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from xxhash import xxh3_64

from idsctl.arrays import mix
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.parquet import PARQUET_MAGIC, check_width
from idsctl.artifacts.totals import Totals
from idsctl.artifacts.warnings import WarningType
from idsctl.errors import InputError
from idsctl.flows.columns import COLUMNS, allows_context
from idsctl.flows.origin import UNKNOWN_LAYOUT, Origin
from idsctl.inputs.reading import Reading
from idsctl.inputs.tables.account import Account
from idsctl.inputs.tables.formats import lines
from idsctl.inputs.tables.formats.cells import Cells, NoFlowsError, Rows
from idsctl.inputs.tables.formats.delimited import DelimitedCells
from idsctl.inputs.tables.formats.json_lines import JsonCells, is_json
from idsctl.inputs.tables.formats.parquet import ParquetCells
from idsctl.inputs.tables.known_layout import KnownLayout
from idsctl.inputs.tables.labelling import find_label
from idsctl.inputs.tables.own_layout import OwnLayout
from idsctl.inputs.tables.times import check_zone
from idsctl.parallel import ordered_map

Columns = dict[str, pa.Array]


class TableSource:
    def __init__(self, file: InputFile, reading: Reading) -> None:
        if reading.timezone:
            check_zone(reading.timezone)
        self.name = file.name
        self._file = file
        self._jobs = reading.jobs
        self._cells = open_cells(file)
        head = self._first_rows()

        self._labelling = find_label(self._cells.names, head.columns, reading, self.name)
        self._label_columns = self._labelling.columns if self._labelling else set()
        for at in self._label_columns:
            del head.columns[at]
        known = KnownLayout.find(self._cells, head, reading.timezone, self.name)
        self._layout = known or OwnLayout(self._cells, head, reading.expected)
        self._is_one_way = known is not None and known.dialect.is_one_way
        self._time_warnings = known.time_warnings if known else []

        name, profile = (
            (known.dialect.name, known.dialect.profile) if known else (UNKNOWN_LAYOUT, None)
        )
        self.origin = Origin(name, profile, reading.label_column, reading.benign)
        first, last = ((name, COLUMNS[name].type) for name in ("flow_id", "label"))
        self.schema = pa.schema([first, *self._layout.fields, last])
        is_log = known is not None and known.dialect.is_sensor_log
        wanted = is_log if reading.context is None else reading.context
        self.awaits_context = wanted and known is not None and allows_context(self.schema)

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        with self._file.on_disk().open("rb") as stream:
            identity = int.from_bytes(hashlib.file_digest(stream, xxh3_64).digest()[:7])
        records = self._records(identity, totals)
        yield from map(self._to_batch, _paired(records)) if self._is_one_way else records

    def _records(self, identity: int, totals: Totals) -> Iterator[Any]:
        """One-way records as columns, to be paired first; any other rows as finished flows."""

        def read(piece: Any) -> tuple[Any, Rows]:
            rows = self._cells.read(
                piece, self._layout.wanted | self._label_columns, self._layout.numeric
            )
            rows.forget_up_to(self._file.records_before)
            columns = self._layout.convert(rows)
            columns["flow_id"] = pa.array(mix(identity, rows.places))
            columns["label"] = self._labels(rows)
            return columns if self._is_one_way else self._to_batch(columns), rows

        account, notes = Account(self.name, self._cells.place_name), list(self._layout.notes)
        workers = self._jobs if self._jobs > 1 else 0
        for records, rows in ordered_map(read, self._cells.pieces(totals), workers):
            account.add(rows)
            self._file.records = max(self._file.records, self._file.records_before, rows.last)
            notes += (note for note in rows.notes if note not in notes)
            yield records
        totals.add(account.totals())
        totals.notes += (f"{self.name}: {note}" for note in notes)
        for warning in self._time_warnings:
            totals.warn(WarningType.TIMESTAMPS, f"{self.name}: {warning}")

    def _labels(self, rows: Rows) -> pa.Array:
        if self._labelling:
            return self._labelling.read(rows.columns, self.name)
        return pa.nulls(len(rows.places), pa.string())

    def _to_batch(self, columns: Columns) -> pa.RecordBatch:
        arrays = [columns["flow_id"], *self._layout.complete(columns), columns["label"]]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _first_rows(self) -> Rows:
        trial, account = Totals(), Account(self.name, self._cells.place_name)
        for piece in self._cells.pieces(trial):
            rows = self._cells.read(piece, range(len(self._cells.names)))
            if len(rows.places):
                return rows
            account.add(rows)
        if damage := account.totals().damage + trial.damage:
            raise InputError(f"{damage[0]}; no flow could be read")
        raise NoFlowsError(f"{self.name}: the table has no rows")


def open_cells(file: InputFile, remarks: str | None = None) -> Cells:
    """`remarks` is a pattern for lines of text that are no rows."""
    cells: Cells
    if file.head.startswith(PARQUET_MAGIC):
        cells = ParquetCells(file)
    else:
        head = lines.head(file)
        cells = JsonCells(file, head) if is_json(head) else DelimitedCells(file, head, remarks)
    check_width(len(cells.names), file.name)
    return cells


def _paired(records: Iterator[Columns]) -> Iterator[Columns]:
    from idsctl.inputs.tables.pairing import paired  # numba is slow to import.

    for flows in paired(map(pl.DataFrame, records)):
        yield {column.name: lines.to_arrow(column) for column in flows}
