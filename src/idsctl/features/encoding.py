"""Flows as a matrix of numbers, the form that every model and search takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from idsctl._internal.arrays import Array, factorize, is_text
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.sequences import Sequence
from idsctl.flows.columns import COLUMNS, Role

MISSING = np.finfo(np.float32).min
"""A missing number lies below every real one: trees can split it off, and scaling makes it 0."""
_LARGEST = 1e38


@dataclass(frozen=True)
class Encoding:
    """How flows become a matrix: the features in order, and the codes of the categorical ones."""

    features: list[str]
    categories: dict[str, list[str]]
    """Each categorical feature's values, rarest first. A value becomes its rank, or 0 if unseen."""
    sequence: Sequence | None = None

    @classmethod
    def fit(
        cls,
        flows: pa.Table | CompressedTable,
        features: list[str],
        sequence: Sequence | None = None,
    ) -> Self:
        """Learn the categories from the training flows."""
        categorical = (name for name in features if _is_categorical(flows.schema.field(name)))
        return cls(features, {name: _rarest_first(flows[name]) for name in categorical}, sequence)

    @property
    def columns(self) -> list[str]:
        """The columns that `matrix` reads."""
        return self.features + (self.sequence.columns if self.sequence else [])

    def matrix(self, flows: pa.Table | pa.RecordBatch) -> Array:
        """Return finite float32 with a row for each flow: its features, then any tokens of its
        sequence. Each column is contiguous."""
        tokens = self.sequence.tokens(flows) if self.sequence else np.empty((len(flows), 0))
        matrix = np.empty((len(flows), len(self.features) + tokens.shape[1]), np.float32, order="F")
        matrix[:, len(self.features) :] = tokens
        for name, encoded in zip(self.features, matrix.T, strict=False):
            if name in self.categories:
                encoded[:] = _ranks(flows[name], self.categories[name])
            else:
                _fill_numeric(encoded, flows[name])
        return matrix


def _is_categorical(field: pa.Field) -> bool:
    return is_text(field.type) or (
        field.name in COLUMNS and COLUMNS[field.name].role is Role.CATEGORICAL
    )


def _rarest_first(column: pa.ChunkedArray) -> list[str]:
    values, rows = factorize(column.drop_null(), pa.string())
    return [value for _, value in sorted(zip(np.bincount(rows).tolist(), values, strict=True))]


def _ranks(column: pa.Array, categories: list[str]) -> Array:
    """Case counts only where the training rows had both spellings."""
    ranks = {value: rank for rank, value in enumerate(categories, start=1)}
    any_case = {value.casefold(): rank for value, rank in ranks.items()}
    values, rows = factorize(column, pa.string())
    found = [ranks.get(value) or any_case.get((value or "").casefold(), 0) for value in values]
    encoded: Array = np.array(found, int)[rows]
    return encoded


def _fill_numeric(encoded: Array, column: pa.Array) -> None:
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind == "f":
        np.clip(values, -_LARGEST, _LARGEST, out=encoded)
        encoded[np.isnan(encoded)] = MISSING
    else:
        encoded[:] = values


def quantile_knots(values: Array, max_knots: int) -> tuple[Array, Array]:
    """Return up to `max_knots` of a column's values, ascending, and their places from 0 to 1.

    Each distinct value takes room by the square root of its count. Plain quantiles would give
    most of the range to a value that most rows share, and squeeze the informative ones together.
    """
    points, counts = np.unique(values[values != MISSING], return_counts=True)
    if len(points) < 2:
        return np.zeros(1), np.zeros(1)
    widths = np.sqrt(counts)
    places = np.cumsum(widths) - widths / 2
    places = (places - places[0]) / (places[-1] - places[0])
    if len(points) > max_knots:
        kept = np.unique(np.searchsorted(places, np.linspace(0, 1, max_knots)))
        points, places = points[kept], places[kept]
    return points.astype(np.float64), places
