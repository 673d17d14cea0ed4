"""A table that a person keeps, read whole. Unlike in a log, any bad row in it is an error."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, to_mask
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError, listing
from idsctl.files.input import InputFile
from idsctl.flows.columns import name_key
from idsctl.readers.tables.source import open_cells
from idsctl.readers.tables.type_inference import first_marked, to_numbers, without_placeholders

_COMMENTS = r'\s*"?#.*'
_UNITS = re.compile(r"_(m|metres|meters|deg|degrees|j|joules|wh|mah|%|percent)$")


class StrictTable:
    """A column is asked for by all the names that it may have, the usual one first."""

    def __init__(self, file: InputFile) -> None:
        self.name = file.name
        self._cells = open_cells(file, _COMMENTS)
        self._keys = [_without_unit(name) for name in self._cells.names]
        self._columns: list[pa.Array] = []
        self._places = np.zeros(0, int)

    def __len__(self) -> int:
        return len(self._places)

    def has(self, names: Collection[str]) -> bool:
        return not {*names}.isdisjoint(self._keys)

    def load(self, most_rows: int) -> None:
        stats, pieces, every = RunStats(), [], range(len(self._keys))
        for piece in self._cells.pieces(stats):
            rows = self._cells.read(piece, every)
            for _, places, fault in rows.omissions:
                if fault:
                    raise self._error(places[0], fault)
            pieces.append([_tidy(rows.columns[at]) for at in every])
            self._places = np.append(self._places, rows.places)
            if len(self) > most_rows:
                raise InputError(f"{self.name}: has over {most_rows:,} rows, which is the most")
        if stats.damage or not len(self):
            raise InputError(next(iter(stats.damage), f"{self.name}: the table has no rows"))
        self._columns = [pa.concat_arrays(column) for column in zip(*pieces, strict=True)]

    def require(self, names: Collection[str]) -> None:
        if not self.has(names):
            raise InputError(
                f"{self.name}: lacks the column {next(iter(names))}; "
                f"it has {listing(self._cells.names)}"
            )

    def text(self, names: Collection[str]) -> pa.Array:
        """Blank cells are null, as is all of a column that is not there."""
        found = (self._columns[self._keys.index(name)] for name in names if name in self._keys)
        return next(found, pa.nulls(len(self), pa.string()))

    def numbers(self, names: Collection[str]) -> Array:
        """Blank cells are NaN."""
        return self.as_numbers(self.text(names), next(iter(names)))

    def as_numbers(self, cells: pa.Array, name: str) -> Array:
        numbers, bad = to_numbers(pc.utf8_rtrim(cells, " %"), self._cells.decimal_comma)
        values: Array = numbers.to_numpy(zero_copy_only=False, writable=True)
        is_bad = np.isinf(values) | (False if bad is None else bad)
        self.refuse(is_bad, f"{name} is '{{}}', which is not a number", cells)
        return values

    def says(self, names: Collection[str], words: Collection[str]) -> Array:
        """Mark the rows that have one of the words in any of the columns."""
        found = (pc.is_in(pc.utf8_lower(self.text([name])), pa.array([*words])) for name in names)
        marks: Array = np.logical_or.reduce([*map(to_mask, found)])
        return marks

    def refuse(self, faulty: Array, fault: str, cells: pa.Array | None = None) -> None:
        """Fail at the first marked row, if there is one. Its cell fills the braces in `fault`."""
        if faulty.any():
            shown = fault if cells is None else fault.format(first_marked(cells, faulty))
            raise self._error(self._places[faulty.argmax()], shown)

    def _error(self, place: int, fault: str) -> InputError:
        return InputError(f"{self.name}, {self._cells.place_name} {place}: {fault}")


def _tidy(cells: pa.Array) -> pa.Array:
    return without_placeholders(pc.replace_substring_regex(cells.cast(pa.string()), r"\s#.*", ""))


def _without_unit(name: str) -> str:
    """`Range (m)` and `range_m` are both `range`, but `range (km)` is not."""
    return _UNITS.sub("", name_key(re.sub(r"[#()\[\]]", " ", name)))
