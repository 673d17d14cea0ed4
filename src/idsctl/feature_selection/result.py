"""The features artifact: which features were selected, for whom, and how the search went."""

from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from idsctl.artifacts.table_reader import TableArtifact
from idsctl.errors import InputError, listing
from idsctl.evaluation.splits import Reservation

SCHEMA = pa.schema({"feature": pa.string(), "selected": pa.bool_(), "controller": pa.string()})


@dataclass(frozen=True)
class SearchResult:
    """The features that one search selected, and how it went."""

    controller: str | None
    """None if the search serves every controller."""
    selected: list[str]
    error_rate: float
    """The proxy forest's, on the sample that steered the search, so it is optimistic."""
    error_rate_with_all: float
    evaluations: int
    history: list[float]
    """The best fitness after each iteration."""


@dataclass(frozen=True)
class Selection:
    """The result of `select`. Field names are stored keys."""

    features: list[str]
    set_aside: dict[str, str]
    """The columns that were excluded from the features, each with the reason."""
    searches: list[SearchResult]
    reserved: Reservation | None = None
    """None in format 1, whose searches drew on every row."""

    @classmethod
    def read(cls, artifact: TableArtifact) -> Self:
        """Read a features artifact. Its table decides what is selected, so that it can be
        edited."""
        artifact.require(SCHEMA, filled=["feature"])
        selection = artifact.details(cls)
        rows = [row for row in artifact.read().to_pylist() if row["selected"]]
        searches = [
            replace(
                search,
                selected=[r["feature"] for r in rows if r["controller"] == search.controller],
            )
            for search in selection.searches
        ]
        if not all(search.selected for search in searches):
            raise InputError(f"{artifact.name}: no feature is selected")
        return replace(selection, searches=searches)

    def to_batch(self) -> pa.RecordBatch:
        """Return the artifact's table: a row for each search and feature."""
        rows = [
            {"feature": name, "selected": name in search.selected, "controller": search.controller}
            for search in self.searches
            for name in self.features
        ]
        return pa.RecordBatch.from_pylist(rows, SCHEMA)

    def selected_for(self, controller: str) -> list[str]:
        """Return the features that were selected for a controller."""
        for search in self.searches:
            if search.controller in (None, controller):
                return search.selected
        searchers = listing(str(search.controller) for search in self.searches)
        raise InputError(
            f"the features were selected for controllers {searchers}; "
            "train with the same --partition as `idsctl select` had"
        )
