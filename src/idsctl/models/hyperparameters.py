"""Hyperparameters and their search space.

A kind of model declares them once, as the fields of a dataclass called `Hyperparameters`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from idsctl._internal.arrays import Array

Number = TypeVar("Number", int, float)
HyperparameterValues = Mapping[str, Any]
Candidate = tuple[Array, str]
"""A position in a `SearchSpace` that a search wants tried, and the move that led there."""


def hyperparameter(default: Number, low: Number, high: Number) -> Number:
    """Declare a field's default and range. Integers are searched on a linear scale, and floats on a
    logarithmic one."""
    return field(default=default, metadata={"range": _Range(low, high)})


@dataclass(frozen=True)
class _Range:
    low: float
    high: float

    def value(self, position: float) -> float:
        if isinstance(self.low, int):
            return min(self.high, self.low + int(position * (self.high - self.low + 1)))
        return float(f"{self.low * (self.high / self.low) ** position:.2g}")

    def position(self, value: float) -> float:
        if isinstance(self.low, int):
            return (value - self.low + 0.5) / (self.high - self.low + 1)
        return math.log(value / self.low, self.high / self.low)


class SearchSpace:
    """A model's hyperparameters as the axes of a unit cube."""

    def __init__(self, declaration: Any) -> None:
        declared = fields(declaration)
        self._ranges: dict[str, _Range] = {it.name: it.metadata["range"] for it in declared}
        self.default = np.array([it.metadata["range"].position(it.default) for it in declared])

    def values(self, position: Array) -> dict[str, float]:
        """Return the hyperparameters at a position in the cube."""
        axes = zip(self._ranges.items(), position.tolist(), strict=True)
        return {name: axis.value(coordinate) for (name, axis), coordinate in axes}
