"""`pcnn`: the parallel convolutional network of the cooperative-detection paper.

One branch reads the selected features as a vector, the other reads all features as a small image.
Each has two stages of convolution and pooling and ends in 20 units. The paper gives no widths or
kernel sizes: ours are in `Hyperparameters`, with kernels of 3 and pools of 2. Pooling comes before
each activation, which is the same function for less work.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from idsctl.models.base import FitContext, FitResult
from idsctl.models.hyperparameters import hyperparameter
from idsctl.models.neural.layers import PiecewiseLinearEncoding, SelectColumns, conv1d_bn
from idsctl.models.neural.optimizer import TrainableModule
from idsctl.models.neural.trainer import Trainer
from idsctl.models.registry import ModelSettings

BINS = 20
_PIXEL_BITS = 8
_ASPECT = 1.6
"""Height over width. It gives the paper's 13 x 8 for 41 features and 14 x 9 for 49."""
_UNITS = 20


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of `pcnn`."""

    learning_rate: float = hyperparameter(0.01, 0.001, 0.03)
    first_channels: int = hyperparameter(16, 8, 48)
    second_channels: int = hyperparameter(32, 8, 96)


def fit(context: FitContext) -> FitResult:
    """Train both branches together."""
    hyperparameters, trainer = Hyperparameters(**context.hyperparameters), Trainer(context)
    network = Pcnn(
        len(context.features),
        context.selected,
        context.class_count,
        context.settings,
        hyperparameters,
    )
    return trainer.finish(trainer.train(network, "network", hyperparameters.learning_rate))


class Pcnn(TrainableModule):
    """The vector and matrix branches, joined by a linear classifier."""

    def __init__(
        self,
        features: int,
        selected: list[int],
        classes: int,
        settings: ModelSettings,
        hyperparameters: Hyperparameters,
    ) -> None:
        super().__init__()
        channels = hyperparameters.first_channels, hyperparameters.second_channels
        self.branches = nn.ModuleList()
        if settings.branch != "matrix":
            self.branches.append(
                _vector_branch(selected, PiecewiseLinearEncoding(settings.scaling), *channels)
            )
        if settings.branch != "vector":
            self.branches.append(_matrix_branch(features, *channels))
        self.classify = nn.Linear(_UNITS * len(self.branches), classes)

    def forward(self, features: Tensor) -> Tensor:
        """Return a logit for each class."""
        logits: Tensor = self.classify(torch.cat([each(features) for each in self.branches], dim=1))
        return logits


def _vector_branch(
    selected: list[int], encoding: PiecewiseLinearEncoding, first: int, second: int
) -> nn.Module:
    """The paper has no batch norm here, and without it the sigmoids learn far more slowly than
    the other branch. After training it is a fixed scale and shift, so the function is the same."""

    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [*conv1d_bn(inputs, outputs), nn.MaxPool2d((1, 2), ceil_mode=True), nn.Sigmoid()]

    return nn.Sequential(
        SelectColumns(selected),
        encoding,
        *stage(encoding.steps, first),
        *stage(first, second),
        nn.Flatten(),
        nn.Linear(second * _pooled_twice(len(selected)), _UNITS),
        nn.BatchNorm1d(_UNITS),
        nn.Sigmoid(),
    )


def _matrix_branch(features: int, first: int, second: int) -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]

    image = BitImage(features)
    return nn.Sequential(
        image,
        _Brightness(),
        *stage(1, first),
        *stage(first, second),
        nn.Flatten(),
        nn.Linear(second * _pooled_twice(image.height) * _pooled_twice(image.width), _UNITS),
        nn.BatchNorm1d(_UNITS),
        nn.ReLU(),
    )


def _pooled_twice(length: int) -> int:
    return math.ceil(length / 4)


class BitImage(nn.Module):
    """The paper's image: each feature as 20 one-hot bits, the bits packed 8 to a pixel."""

    first_bits: Tensor
    pixel_of_bit: Tensor
    worth_of_bit: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        pixels = math.ceil(features * BINS / _PIXEL_BITS)
        self.width = round(math.sqrt(pixels / _ASPECT))
        self.height = math.ceil(pixels / self.width)
        bits = torch.arange(features * BINS)
        self.register_buffer("first_bits", bits[::BINS].clone())
        self.register_buffer("pixel_of_bit", bits // _PIXEL_BITS)
        self.register_buffer("worth_of_bit", 2.0 ** (_PIXEL_BITS - 1 - bits % _PIXEL_BITS))

    def forward(self, features: Tensor) -> Tensor:
        """Map (rows, features) to (rows, 1, height, width)."""
        hot = self.first_bits + (features * BINS).clamp(max=BINS - 1).long()
        image = features.new_zeros(features.shape[0], self.height * self.width)
        pixels, worths = (
            table.index_select(0, hot.flatten()).view_as(hot)
            for table in (self.pixel_of_bit, self.worth_of_bit)
        )
        image = image.scatter_add(1, pixels, worths)
        return image.reshape(-1, 1, self.height, self.width)


class _Brightness(nn.Module):
    """On a linear scale a pixel's low bits would be all but black; this spaces the bits evenly."""

    def forward(self, image: Tensor) -> Tensor:
        return torch.log(1 + image) / math.log(2**_PIXEL_BITS)
