"""What all table formats have in common: named columns, read piece by piece."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from idsctl._internal.arrays import Array
from idsctl.diagnostics.stats import RunStats
from idsctl.errors import InputError


class NoFlowsError(InputError):
    """A sound file with no flows in it. Beside others that have some, it is no fault."""


class SkippedRows(NamedTuple):
    reason: str
    places: Array
    fault: str | None = None
    """What is wrong at the first place, unless such rows are ordinary."""


@dataclass
class ParsedRows:
    """Some of a table's rows, and what became of the others among them."""

    columns: dict[int, pa.Array]
    """By position in the table."""
    places: Array
    """Each row's line in a text file, or else its number, from 1."""
    omissions: list[SkippedRows] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def omit(self, marks: Array, reason: str, fault: str | None = None) -> None:
        if marks.any():
            self.omissions.append(SkippedRows(reason, self.places[marks], fault))
            self.keep(~marks)

    @property
    def last(self) -> int:
        every = (self.places, *(omission.places for omission in self.omissions))
        return max(int(places.max(initial=0)) for places in every)

    def forget_up_to(self, place: int) -> None:
        if place:
            later = (it._replace(places=it.places[it.places > place]) for it in self.omissions)
            self.omissions = [omission for omission in later if len(omission.places)]
            self.keep(self.places > place)

    def keep(self, marks: Array) -> None:
        self.places = self.places[marks]
        self.columns = {at: column.filter(marks) for at, column in self.columns.items()}


class TableParser(Protocol):
    names: list[str]
    """As the file spells them, repeats and all."""
    place_name: str
    decimal_comma: bool

    def pieces(self, stats: RunStats) -> Iterator[Any]:
        """Cut the file into pieces from the top, and tell `stats` if it breaks off."""

    def read(
        self, piece: Any, wanted: Collection[int], numeric: Collection[int] = ()
    ) -> ParsedRows:
        """Read at least the wanted columns. The numeric ones may come as numbers or as text.

        Pieces may be read in several threads at once.
        """
