"""Deciding what each column of a table is called and holds, once, before its rows are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count

import pyarrow as pa

from idsctl.arrays import is_number, is_text
from idsctl.artifacts.totals import Totals
from idsctl.flows.columns import COLUMNS, IDENTITY, name_key
from idsctl.flows.encoding import Encoding
from idsctl.inputs.tables.cells import Cells
from idsctl.inputs.tables.dialect import Dialect
from idsctl.inputs.tables.values import Census


@dataclass(frozen=True)
class Kept:
    """A column of the file that becomes a column of the flows."""

    position: int
    field: pa.Field
    as_numbers: bool


@dataclass(frozen=True)
class Layout:
    kept: list[Kept]
    notes: list[str]


def known_layout(names: dict[int, str], dialect: Dialect) -> Layout:
    """`names` has the file's columns by position, less the label."""
    found = {dialect.our_name(name_key(name)): place for place, name in reversed(names.items())}
    kept = []
    for name in (name for name in dialect.columns if name in found):
        as_numbers = name not in dialect.text
        usual = pa.float64() if as_numbers else pa.string()
        kind = COLUMNS[name].type if name in COLUMNS else usual
        kept.append(Kept(found[name], pa.field(name, kind), as_numbers))
    return Layout(kept, [])


def own_layout(
    names: dict[int, str], cells: Cells, head: pa.RecordBatch, expected: Encoding | None
) -> Layout:
    """Keep the file's own columns. Text that reads as numbers becomes float64."""
    names = dict(zip(names, _unique_names(names), strict=True))
    is_numeric: dict[int, bool] = {}
    if expected:  # The model settles its features' types; a column it ignores must cost no row.
        wanted = {name_key(name): name not in expected.categories for name in expected.features}
        keys = {place: name_key(name) for place, name in names.items()}
        is_numeric = {place: wanted[key] for place, key in keys.items() if key in wanted}
        names = {at: names[at] for at, key in keys.items() if key in wanted or key in IDENTITY}

    text = [place for place in names if is_text(head[place].type)]
    censuses = _take_census(cells, head, [place for place in text if place not in is_numeric])
    is_numeric |= {place: census.is_numeric for place, census in censuses.items()}

    kept = []
    for place, name in names.items():
        kind = pa.float64() if place in text and is_numeric[place] else head[place].type
        kept.append(Kept(place, pa.field(name, kind), is_number(kind)))
    notes = [
        f"{names[place]} is read as text, since values such as '{census.odd}' are not numbers"
        for place, census in censuses.items()
        if census.numbers > census.others and not census.is_numeric
    ]
    return Layout(kept, notes)


def _unique_names(names: dict[int, str]) -> Iterator[str]:
    """Name blank and repeated columns as pandas does, so that a re-saved copy agrees."""
    taken = {"flow_id", "label"}
    for position, given in names.items():
        name = given.strip() or f"Unnamed: {position}"
        choices = (f"{name}.{number}" if number else name for number in count())
        name = next(choice for choice in choices if name_key(choice) not in taken)
        taken.add(name_key(name))
        yield name


def _take_census(cells: Cells, head: pa.RecordBatch, positions: list[int]) -> dict[int, Census]:
    """Judge each column by its first values, reading on for any that begins empty."""
    censuses: dict[int, Census] = {}
    for batch in chain([head], cells.batches(Totals())):
        censuses |= {place: Census.of(batch[place], cells.decimal_comma) for place in positions}
        positions = [place for place in positions if censuses[place].is_empty]
        if not positions:
            break
    return censuses
