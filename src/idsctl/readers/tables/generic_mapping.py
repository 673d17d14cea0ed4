"""A layout that is not known: deciding once what each of its columns is called and holds."""

import re
from collections.abc import Iterator
from itertools import chain, count

import pyarrow as pa

from idsctl._internal.arrays import is_number, is_text
from idsctl.diagnostics.stats import RunStats
from idsctl.features.encoding import Encoding
from idsctl.flows.columns import IDENTITY, name_key
from idsctl.readers.tables.parsers.base import ParsedRows, TableParser
from idsctl.readers.tables.type_inference import TypeInference, read_numbers, to_text

_NAMELESS = re.compile(r"(unnamed:?_\d+|index_level_\d+)?")


class GenericMapping:
    """The file's own columns. Text that reads as numbers becomes float64."""

    def __init__(self, cells: TableParser, head: ParsedRows, expected: Encoding | None) -> None:
        self._cells = cells
        names = _unique_names({at: cells.names[at] for at in _without_clutter(cells, head)})
        is_numeric: dict[int, bool] = {}
        if expected:  # The model settles its features' types; a column it ignores must cost no row.
            wanted = {name_key(name): name not in expected.categories for name in expected.features}
            keys = {at: name_key(name) for at, name in names.items()}
            is_numeric = {at: wanted[key] for at, key in keys.items() if key in wanted}
            names = {at: names[at] for at, key in keys.items() if key in wanted or key in IDENTITY}

        text = [at for at in names if is_text(head.columns[at].type)]
        censuses = _take_census(cells, head, [at for at in text if at not in is_numeric])
        is_numeric |= {at: census.is_numeric for at, census in censuses.items()}
        kinds = {at: head.columns[at].type for at in names}
        kinds |= {at: pa.float64() for at in text if is_numeric[at]}
        kinds |= {at: pa.null() for at, census in censuses.items() if census.is_empty}

        self._fields = {at: pa.field(name, kinds[at]) for at, name in names.items()}
        self.fields = list(self._fields.values())
        self.wanted = {at for at in names if kinds[at] != pa.null()}
        self.numeric = {at for at in names if is_number(kinds[at])}
        self.notes = [
            f"{names[at]} is read as text, since values such as '{census.odd}' are not numbers"
            for at, census in censuses.items()
            if census.numbers > census.others and not census.is_numeric
        ]

    def convert(self, rows: ParsedRows) -> dict[str, pa.Array]:
        read_numbers(rows, self.numeric, self._cells.names, self._cells.decimal_comma)
        columns = {field.name: pa.nulls(len(rows.places)) for field in self.fields}
        for at in self.wanted:
            column, field = rows.columns[at], self._fields[at]
            columns[field.name] = to_text(column) if is_text(field.type) else column
        return columns

    def complete(self, columns: dict[str, pa.Array]) -> list[pa.Array]:
        return [columns[field.name] for field in self.fields]


def _without_clutter(cells: TableParser, head: ParsedRows) -> Iterator[int]:
    """Leave out what saving a table adds: an index, a last empty column, a column's copy."""
    originals: dict[str, pa.Array] = {}
    keys = [name_key(name) for name in cells.names]
    for at, column in head.columns.items():
        if _NAMELESS.fullmatch(keys[at]):
            is_index = keys[at].startswith("index") or all(map(_NAMELESS.fullmatch, keys[:at]))
            if is_index or column.null_count == len(column):
                continue
        original = originals.get(name_key(re.sub(r"\.\d+$", "", cells.names[at].strip())))
        if original is None or not column.equals(original):
            originals.setdefault(keys[at], column)
            yield at


def _unique_names(names: dict[int, str]) -> dict[int, str]:
    """Name blank and repeated columns as pandas does, so that a re-saved copy agrees."""
    taken, unique = {"flow_id", "label"}, {}
    for at, given in names.items():
        name = given.strip() or f"Unnamed: {at}"
        choices = (f"{name}.{number}" if number else name for number in count())
        unique[at] = next(choice for choice in choices if name_key(choice) not in taken)
        taken.add(name_key(unique[at]))
    return unique


def _take_census(
    cells: TableParser, head: ParsedRows, positions: list[int]
) -> dict[int, TypeInference]:
    """Judge each column by its first values, reading on for any that begins empty."""
    censuses: dict[int, TypeInference] = {}
    unsettled = set(positions)
    for rows in chain([head], (cells.read(each, unsettled) for each in cells.pieces(RunStats()))):
        censuses |= {
            at: TypeInference.of(rows.columns[at], cells.decimal_comma) for at in unsettled
        }
        unsettled -= {at for at in unsettled if not censuses[at].is_empty}
        if not unsettled:
            break
    return censuses
