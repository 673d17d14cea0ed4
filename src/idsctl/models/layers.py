"""Layers that several networks use."""

import torch
from torch import Tensor, nn

from idsctl.models.registry import Scaling

_GAUGE_STEPS = 32


class Columns(nn.Module):
    chosen: Tensor

    def __init__(self, chosen: list[int]) -> None:
        super().__init__()
        self.register_buffer("chosen", torch.tensor(chosen))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.index_select(1, self.chosen)


class Gauges(nn.Module):
    """Each feature as channels that fill one after the other as it rises from 0 to 1.

    A single weight can then mark a sharp threshold, as a tree's split does.
    """

    floors: Tensor

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self.steps = 1 if scaling == "min-max" else _GAUGE_STEPS  # The papers take plain values.
        self.register_buffer("floors", torch.arange(float(self.steps)).unsqueeze(1))

    def forward(self, features: Tensor) -> Tensor:
        """From (rows, features) to (rows, steps, features)."""
        return (features.unsqueeze(1) * self.steps - self.floors).clamp(0, 1)


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())
