"""What it takes to describe a known table layout."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import polars as pl

from idsctl.flows.origin import Profile

_ENOUGH_MARKS = 0.8
"""Copies with a few columns removed are common, and still the layout."""


class Testbed(NamedTuple):
    """The days on which a data set was recorded, and how far its clocks were from UTC."""

    first: date
    last: date
    zone: str


@dataclass(frozen=True)
class Dialect:
    """Expressions read the published columns, by their names as `name_key` reduces them."""

    name: str
    profile: Profile | None
    marks: Collection[str]
    """The published columns by which the layout is recognised."""
    columns: Mapping[str, pl.Expr]
    """What the flows get, as far as the file has what it takes. The rest is dropped."""
    text: Collection[str] = ()
    times: Collection[str] = ()
    """The published columns that hold text, and times. The others hold numbers."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other spellings of the published columns."""
    inferred: Mapping[str, pl.Expr] = field(default_factory=dict)
    """Columns to work out first, in this order, unless the file has them."""
    signs: Collection[pl.Expr] = ()
    """For layouts that share a header: one of these must hold of the first rows."""
    not_flows: Mapping[str, pl.Expr] = field(default_factory=dict)
    """Ordinary rows to skip, by reason. These may read text only."""
    note: str | None = None
    is_sensor_log: bool = False
    """Whether a file holds all of a sensor's flows, as host context needs, and not a sample."""
    is_one_way: bool = False
    """Whether rows are records of one direction, with a `vantage` at which they were seen."""

    zone: str | None = None
    """That of times without one, if the format lays it down."""
    is_day_first: bool = False
    testbeds: Collection[Testbed] = ()
    """Given for a format that may write a 12-hour clock without AM or PM."""

    name_headerless: Callable[[list[str]], list[str] | None] = lambda row: None
    """Name the columns of a file without a header, if its first row is in this layout."""
    remarks: str | None = None
    """A pattern for lines that are no rows."""
    json_fields: tuple[str, ...] = ()
    """Those that a JSON log has although its first lines may not. The first is always there."""

    def published(self, key: str) -> str:
        """The name by which expressions know a column, even with its words split or joined."""
        return self._by_letters.get(key.replace("_", ""), key)

    @cached_property
    def _by_letters(self) -> dict[str, str]:
        expressions = chain(
            self.columns.values(), self.inferred.values(), self.signs, self.not_flows.values()
        )
        names = {name: name for each in expressions for name in each.meta.root_names()}
        return {key.replace("_", ""): name for key, name in (names | {**self.aliases}).items()}

    def recognises(self, keys: Collection[str]) -> bool:
        share = 1 if self.is_one_way else _ENOUGH_MARKS  # Pairing can do without none of them.
        return len({*map(self.published, keys)} & {*self.marks}) >= share * len(self.marks)


def is_value(cell: str) -> bool:
    """Whether a cell is a number, an address, a time or a dash, and so no column's name."""
    return is_numeral(cell) or bool(re.fullmatch(r"-|\d[\d\W]+|[\da-f]*(:[\da-f]*){2,}", cell))


def is_numeral(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
