"""The columns that `--keep` carries from a table into its flows, with their exact values."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from idsctl.artifacts.detections import RESULT_COLUMNS
from idsctl.errors import InputError, listing
from idsctl.flows.columns import COLUMNS, name_key
from idsctl.flows.handshake import ESTABLISHED, OPENING
from idsctl.readers.tables.parsers.base import ParsedRows, TableParser
from idsctl.readers.tables.type_inference import to_text

_PREFIX = "input_"
_RESERVED = frozenset({*COLUMNS, *RESULT_COLUMNS, OPENING.name, ESTABLISHED.name})
"""The names that flows, detections and verdicts use themselves."""
_UNSET = "-"
"""What sensors write for a missing value. In a table of unknown layout it may be a value."""


def find_kept(parser: TableParser, names: Iterable[str], file: str) -> dict[int, str]:
    """Return the named columns by position, as the file spells them. Each must be there."""
    header = [name.strip() or f"Unnamed: {at}" for at, name in enumerate(parser.names)]
    keys, found = list(map(name_key, header)), {}
    for name in names:
        if name_key(name) not in keys:
            raise InputError(f"{file}: has no column {name} to keep; it has {listing(header, 100)}")
        at = keys.index(name_key(name))
        found[at] = header[at]
    return found


class KeptColumns:
    """The names, types and values that a table's kept columns have in its flows."""

    def __init__(
        self,
        names: dict[int, str],
        taken: Collection[str],
        parser: TableParser,
        head: ParsedRows,
        is_dialect: bool,
        file: str,
    ) -> None:
        """`names` is from `find_kept`, and `taken` has the names of the flows' other columns."""
        self._is_dialect, self._file = is_dialect, file
        self._columns: dict[int, _Column] = {}
        used = {*_RESERVED, *map(name_key, taken)}
        for at, name in names.items():
            stored = head.verbatim[at].type
            if pa.types.is_nested(stored):
                raise InputError(f"{file}: {name} holds {stored}; --keep needs text or numbers")
            while name_key(name) in used:
                name = _PREFIX + name
            used.add(name_key(name))
            self._columns[at] = _Column.of(name, stored, parser.has_types)

    @property
    def positions(self) -> Collection[int]:
        """The positions of the kept columns in the table."""
        return self._columns.keys()

    @property
    def fields(self) -> list[pa.Field]:
        """The kept columns' fields in the flows."""
        return [pa.field(column.name, column.type) for column in self._columns.values()]

    def infer_integers(self, chunks: Iterable[ParsedRows]) -> None:
        """Make integers of the untyped columns in which every value reads back the same as one.

        One value such as 007 in the last row decides against it, so all chunks may be needed.
        """
        candidates = {at for at, column in self._columns.items() if not column.is_typed}
        has_values: set[int] = set()
        for rows in chunks if candidates else ():
            for at in [*candidates]:
                text = self._text(rows.verbatim[at])
                if _as_integers(text) is None:
                    candidates.remove(at)
                elif text.null_count < len(text):
                    has_values.add(at)
            if not candidates:
                break
        for at in candidates & has_values:
            self._columns[at] = replace(self._columns[at], type=pa.int64())

    def read(self, rows: ParsedRows) -> list[pa.Array]:
        """Return the kept columns of some rows, in the order and types of `fields`."""
        return [self._convert(rows.verbatim[at], column) for at, column in self._columns.items()]

    def _convert(self, cells: pa.Array, column: "_Column") -> pa.Array:
        if column.is_typed:
            return cells.cast(column.type)
        text = self._text(cells)
        if column.type == pa.string():
            return text
        if (integers := _as_integers(text)) is None:
            raise InputError(f"{self._file}: changed while it was read; try again")
        return integers

    def _text(self, cells: pa.Array) -> pa.Array:
        if isinstance(cells, pa.ExtensionArray | pa.FixedSizeBinaryArray):  # Such as UUIDs.
            values = (each.hex() if isinstance(each, bytes) else each for each in cells.to_pylist())
            return pa.array([None if each is None else str(each) for each in values], pa.string())
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
            with suppress(pa.ArrowInvalid):  # pandas saves integers so, if one is missing.
                cells = cells.cast(pa.int64())
        text = to_text(cells)
        return pc.if_else(pc.equal(text, _UNSET), None, text) if self._is_dialect else text


@dataclass(frozen=True)
class _Column:
    name: str
    type: pa.DataType
    is_typed: bool
    """Whether the file itself says that the column holds integers, or text."""

    @classmethod
    def of(cls, name: str, stored: pa.DataType, file_has_types: bool) -> "_Column":
        if pa.types.is_integer(stored):
            return cls(name, stored if stored == pa.uint64() else pa.int64(), True)
        is_text = stored in (pa.string(), pa.large_string(), pa.string_view())
        return cls(name, pa.string(), file_has_types and is_text)


def _as_integers(text: pa.Array) -> pa.Array | None:
    """Convert text to int64, unless a value is no integer or would be written otherwise."""
    try:
        integers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return integers if integers.cast(pa.string()).equals(text) else None
