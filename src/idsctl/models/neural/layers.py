"""Layers that several networks use."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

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

    slopes: Tensor
    offsets: Tensor

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self.steps = 1 if scaling == "min-max" else _GAUGE_STEPS  # The papers take plain values.
        self.register_buffer("slopes", torch.full((self.steps, 1, 1, 1), float(self.steps)))
        self.register_buffer("offsets", -torch.arange(float(self.steps)))

    def forward(self, features: Tensor) -> Tensor:
        """From (rows, features) to (rows, steps, 1, features): an image one pixel high, since
        torch and onnxruntime both have their fast convolutions and pools in two dimensions."""
        return conv2d(features[:, None, None], self.slopes, self.offsets).clamp(0, 1)


def along(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """A convolution over the vector of features, and its batch norm."""
    convolution = nn.Conv2d(inputs, outputs, (1, 3), (1, stride), (0, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())
