"""A model's search space. It is declared once, as the fields of a dataclass called `Hyperparameters`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from idsctl._internal.arrays import Array

Number = TypeVar("Number", int, float)
Values = Mapping[str, Any]
Move = tuple[Array, str]
"""A position in a `SearchSpace` that a search wants tried, and what led it there."""


def hyperparameter(default: Number, low: Number, high: Number) -> Number:
    """Whole numbers are searched on an even scale, and others on a logarithmic one."""
    return field(default=default, metadata={"range": _Range(low, high)})


@dataclass(frozen=True)
class _Range:
    low: float
    high: float

    def value(self, place: float) -> float:
        if isinstance(self.low, int):
            return min(self.high, self.low + int(place * (self.high - self.low + 1)))
        return float(f"{self.low * (self.high / self.low) ** place:.2g}")

    def place(self, value: float) -> float:
        if isinstance(self.low, int):
            return (value - self.low + 0.5) / (self.high - self.low + 1)
        return math.log(value / self.low, self.high / self.low)


class SearchSpace:
    """The knobs as the axes of a unit cube."""

    def __init__(self, knobs: Any) -> None:
        self._ranges: dict[str, _Range] = {it.name: it.metadata["range"] for it in fields(knobs)}
        self.default = np.array([self._ranges[it.name].place(it.default) for it in fields(knobs)])  # type: ignore[arg-type]

    def values(self, position: Array) -> dict[str, float]:
        axes = zip(self._ranges.items(), position.tolist(), strict=True)
        return {name: scale.value(place) for (name, scale), place in axes}
