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
from idsctl.readers.tables.source import open_parser
from idsctl.readers.tables.type_inference import first_masked, to_numbers, without_placeholders

_COMMENTS = r'\s*"?#.*'
_UNITS = re.compile(r"_(m|metres|meters|deg|degrees|j|joules|wh|mah|%|percent)$")


class StrictTable:
    """A small table in memory. A column is asked for by all its possible names, the usual first."""

    def __init__(self, file: InputFile) -> None:
        self.name = file.name
        self._parser = open_parser(file, _COMMENTS)
        self._keys = [_without_unit(name) for name in self._parser.names]
        self._columns: list[pa.Array] = []
        self._row_numbers = np.zeros(0, int)

    def __len__(self) -> int:
        return len(self._row_numbers)

    def has(self, names: Collection[str]) -> bool:
        """Whether the table has a column with one of these names."""
        return not {*names}.isdisjoint(self._keys)

    def load(self, max_rows: int) -> None:
        """Read every row. Raises InputError at the first bad one."""
        stats, chunks, every = RunStats(), [], range(len(self._keys))
        for chunk in self._parser.chunks(stats):
            rows = self._parser.read(chunk, every)
            for _, row_numbers, fault in rows.skipped:
                if fault:
                    raise self._error(row_numbers[0], fault)
            chunks.append([_tidy(rows.columns[at]) for at in every])
            self._row_numbers = np.append(self._row_numbers, rows.row_numbers)
            if len(self) > max_rows:
                raise InputError(f"{self.name}: has over {max_rows:,} rows, which is the most")
        if stats.damage or not len(self):
            raise InputError(next(iter(stats.damage), f"{self.name}: the table has no rows"))
        self._columns = [pa.concat_arrays(column) for column in zip(*chunks, strict=True)]

    def require(self, names: Collection[str]) -> None:
        """Raise InputError unless the table has a column with one of these names."""
        if not self.has(names):
            raise InputError(
                f"{self.name}: lacks the column {next(iter(names))}; "
                f"it has {listing(self._parser.names)}"
            )

    def text(self, names: Collection[str]) -> pa.Array:
        """Return a column as text. Blank cells are null, as is all of an absent column."""
        found = (self._columns[self._keys.index(name)] for name in names if name in self._keys)
        return next(found, pa.nulls(len(self), pa.string()))

    def numbers(self, names: Collection[str]) -> Array:
        """Return a column as numbers. Blank cells are NaN."""
        return self.as_numbers(self.text(names), next(iter(names)))

    def as_numbers(self, cells: pa.Array, name: str) -> Array:
        """Convert cells to numbers. `name` is the column's, for the error if one is no number."""
        numbers, bad = to_numbers(pc.utf8_rtrim(cells, " %"), self._parser.decimal_comma)
        values: Array = numbers.to_numpy(zero_copy_only=False, writable=True)
        is_bad = np.isinf(values) | (False if bad is None else bad)
        self.refuse(is_bad, f"{name} is '{{}}', which is not a number", cells)
        return values

    def has_word(self, names: Collection[str], words: Collection[str]) -> Array:
        """Mark the rows that have one of the words in any of the columns."""
        found = (pc.is_in(pc.utf8_lower(self.text([name])), pa.array([*words])) for name in names)
        mask: Array = np.logical_or.reduce([*map(to_mask, found)])
        return mask

    def refuse(self, faulty: Array, fault: str, cells: pa.Array | None = None) -> None:
        """Fail at the first marked row, if there is one. Its cell fills the braces in `fault`."""
        if faulty.any():
            shown = fault if cells is None else fault.format(first_masked(cells, faulty))
            raise self._error(self._row_numbers[faulty.argmax()], shown)

    def _error(self, place: int, fault: str) -> InputError:
        return InputError(f"{self.name}, {self._parser.row_word} {place}: {fault}")


def _tidy(cells: pa.Array) -> pa.Array:
    return without_placeholders(pc.replace_substring_regex(cells.cast(pa.string()), r"\s#.*", ""))


def _without_unit(name: str) -> str:
    """`Range (m)` and `range_m` are both `range`, but `range (km)` is not."""
    return _UNITS.sub("", name_key(re.sub(r"[#()\[\]]", " ", name)))
