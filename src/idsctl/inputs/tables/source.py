"""A CSV or Parquet table as a source of flows."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl.arrays import Array, is_text, mix
from idsctl.artifacts.files import InputFile
from idsctl.artifacts.tables import PARQUET_MAGIC
from idsctl.artifacts.totals import Totals
from idsctl.errors import InputError
from idsctl.flows.columns import COLUMNS, name_key
from idsctl.flows.origin import UNKNOWN_LAYOUT, Origin
from idsctl.inputs.reading import Reading
from idsctl.inputs.tables.cells import Cells, ParquetCells
from idsctl.inputs.tables.delimited import DelimitedCells
from idsctl.inputs.tables.dialects import DIALECTS
from idsctl.inputs.tables.labelling import find_label
from idsctl.inputs.tables.layout import Kept, known_layout, own_layout
from idsctl.inputs.tables.values import first_marked, to_numbers, to_text
from idsctl.parallel import ordered_map

_NOT_A_NUMBER = "not a number"


@dataclass(frozen=True)
class _Converted:
    flows: pa.RecordBatch
    skipped: dict[str, int]
    first_fault: tuple[int, str] | None
    """The first row with a cell that is not a number, and a description of that cell."""


class TableSource:
    def __init__(self, file: InputFile, reading: Reading) -> None:
        self.name = file.name
        self._file = file
        self._jobs = reading.jobs
        is_parquet = file.head.startswith(PARQUET_MAGIC)
        self._cells: Cells = ParquetCells(file) if is_parquet else DelimitedCells(file)
        names = self._cells.names
        head = self._first_rows()

        self._labelling = find_label(names, head, reading, self.name)
        keys = [name_key(name) for name in names]
        dialect = next((dialect for dialect in DIALECTS if dialect.recognises(keys)), None)
        labels = self._labelling.columns if self._labelling else set()
        others = {position: name for position, name in enumerate(names) if position not in labels}
        if dialect:
            self._layout = known_layout(others, dialect)
        else:
            self._layout = own_layout(others, self._cells, head, reading.expected)

        layout = dialect.name if dialect else UNKNOWN_LAYOUT
        self.origin = Origin(layout, None, reading.label_column, reading.benign)
        first, last = ((name, COLUMNS[name].type) for name in ("flow_id", "label"))
        self.schema = pa.schema([first, *(kept.field for kept in self._layout.kept), last])

    def batches(self, totals: Totals) -> Iterator[pa.RecordBatch]:
        with self._file.on_disk().open("rb") as stream:
            identity = int.from_bytes(hashlib.file_digest(stream, "sha256").digest()[:7])
        own = Totals(notes=[f"{self.name}: {note}" for note in self._layout.notes])
        for converted in ordered_map(
            lambda numbered: self._convert(identity, *numbered), self._numbered(own), self._jobs - 1
        ):
            if converted.first_fault and _NOT_A_NUMBER not in own.skipped:
                row, fault = converted.first_fault
                place = self._cells.place(row)
                own.damage.append(f"{self.name}, {place}: {fault}; such rows were skipped")
            for reason, count in converted.skipped.items():
                own.skip(reason, count)
            yield converted.flows
        totals.add(own)

    def _first_rows(self) -> pa.RecordBatch:
        trial = Totals()
        for cells in self._cells.batches(trial):
            blank, repeated = self._filler(cells)
            if not (blank | repeated).all():
                return cells.filter(~(blank | repeated))
        raise InputError(trial.damage[0] if trial.damage else f"{self.name}: the table has no rows")

    def _numbered(self, totals: Totals) -> Iterator[tuple[int, pa.RecordBatch]]:
        first_row = 0
        for cells in self._cells.batches(totals):
            yield first_row, cells
            first_row += len(cells)
        totals.rows += first_row

    def _filler(self, cells: pa.RecordBatch) -> tuple[Array, Array]:
        """Mark the blank rows, and the headers that joining files leaves in the middle."""
        blank, repeated = np.ones(len(cells), bool), np.zeros(len(cells), bool)
        for column in cells.columns:
            if not blank.any():
                break
            blank &= column.is_null().to_numpy(zero_copy_only=False)
        if all(is_text(column.type) for column in cells.columns):
            same = [pc.equal(to_text(cells[each]), self._cells.names[each]) for each in (0, -1)]
            repeated = pc.and_(*same).fill_null(False).to_numpy(zero_copy_only=False)
        return blank, repeated

    def _convert(self, identity: int, first_row: int, cells: pa.RecordBatch) -> _Converted:
        rows = np.arange(first_row, first_row + len(cells))
        blank, repeated = self._filler(cells)
        skipped = {"blank row": int(blank.sum()), "repeated header": int(repeated.sum())}
        if (filler := blank | repeated).any():
            cells, rows = cells.filter(~filler), rows[~filler]

        columns, faults, faulty = [], [], np.zeros(len(cells), bool)
        for kept in self._layout.kept:
            column, bad = self._typed(cells[kept.position], kept)
            columns.append(column)
            if bad is not None:
                faulty |= bad
                value = first_marked(cells[kept.position], bad)
                fault = f"{kept.field.name} is '{value}', which is not a number"
                faults.append((int(rows[bad.argmax()]), fault))

        if faults:
            skipped[_NOT_A_NUMBER] = int(faulty.sum())
            cells, rows = cells.filter(~faulty), rows[~faulty]
            columns = [column.filter(~faulty) for column in columns]
        labels = self._labelling.read(cells, self.name) if self._labelling else pa.nulls(len(rows))
        flows = pa.RecordBatch.from_arrays(
            [mix(identity, rows), *columns, labels], schema=self.schema
        )
        return _Converted(flows, skipped, min(faults, default=None))

    def _typed(self, column: pa.Array, kept: Kept) -> tuple[pa.Array, Array | None]:
        kind = kept.field.type
        if not kept.as_numbers:
            return to_text(column) if is_text(kind) else column, None
        if pa.types.is_timestamp(column.type):
            return column.cast(kind, safe=False), None
        numbers, bad = to_numbers(column, self._cells.decimal_comma)
        return _narrowed(numbers, kind), bad


def _narrowed(numbers: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast numbers to a declared type. One that the type cannot hold becomes null."""
    if numbers.type == kind or pa.types.is_floating(kind):
        return numbers.cast(kind, safe=False)
    numbers = numbers.cast(pa.float64(), safe=False)
    if pa.types.is_timestamp(kind):  # From seconds since 1970.
        return _narrowed(pc.round(pc.multiply(numbers, 1e6)), pa.int64()).cast(kind)
    fits = pc.less(pc.abs(numbers), 2.0 ** (kind.bit_width - 1))
    return pc.if_else(fits, numbers, None).cast(kind, safe=False)
