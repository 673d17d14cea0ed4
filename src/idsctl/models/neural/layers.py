"""Layers that several neural networks use."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from idsctl.models.registry import Scaling

_ENCODING_STEPS = 32


class SelectColumns(nn.Module):
    """Takes some columns of its input."""

    chosen: Tensor

    def __init__(self, chosen: list[int]) -> None:
        super().__init__()
        self.register_buffer("chosen", torch.tensor(chosen))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (rows, columns) to (rows, chosen columns)."""
        return inputs.index_select(1, self.chosen)


class PiecewiseLinearEncoding(nn.Module):
    """Encodes each feature as channels that fill in turn as it rises from 0 to 1.

    A single weight can then mark a sharp threshold, as a tree's split does.
    """

    slopes: Tensor
    offsets: Tensor

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self.steps = 1 if scaling == "min-max" else _ENCODING_STEPS  # The papers take plain values.
        self.register_buffer("slopes", torch.full((self.steps, 1, 1, 1), float(self.steps)))
        self.register_buffer("offsets", -torch.arange(float(self.steps)))

    def forward(self, features: Tensor) -> Tensor:
        """Map (rows, features) to (rows, steps, 1, features): an image one pixel high, since torch
        and onnxruntime both have their fast convolutions and pools in two dimensions."""
        return conv2d(features[:, None, None], self.slopes, self.offsets).clamp(0, 1)


def conv1d_bn(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Return a convolution over the vector of features, followed by batch norm."""
    convolution = nn.Conv2d(inputs, outputs, (1, 3), (1, stride), (0, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def dense(inputs: int, outputs: int) -> nn.Module:
    """Return a fully connected layer with batch norm and ReLU."""
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())
