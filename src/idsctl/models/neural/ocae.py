"""The convolutional autoencoder of the harmony-search paper, with a classifier on its bottleneck.

The decoder makes the bottleneck keep all of a flow, and not just what tells the training classes
apart. It serves training alone, so the stored network lacks it.
"""

import math
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from idsctl.models.base import FitContext, FitResult
from idsctl.models.hyperparameters import hyperparameter
from idsctl.models.neural.layers import PiecewiseLinearEncoding, SelectColumns, conv1d_bn, dense
from idsctl.models.neural.optimizer import TrainableModule
from idsctl.models.neural.trainer import Trainer


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of `ocae`."""

    learning_rate: float = hyperparameter(0.01, 0.001, 0.03)
    channels: int = hyperparameter(16, 8, 48)
    bottleneck: int = hyperparameter(64, 16, 128)
    reconstruction_weight: float = hyperparameter(1.0, 0.1, 30.0)


def fit(context: FitContext) -> FitResult:
    """Train the autoencoder and its classifier together."""
    hyperparameters, trainer = Hyperparameters(**context.hyperparameters), Trainer(context)
    network = Ocae(context, hyperparameters)
    return trainer.finish(trainer.train(network, "autoencoder", hyperparameters.learning_rate))


class Ocae(TrainableModule):
    """An encoder, with a decoder and a classifier on its bottleneck."""

    def __init__(self, context: FitContext, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        selected, encoding = context.selected, PiecewiseLinearEncoding(context.settings.scaling)
        narrow, wide, length = (
            hyperparameters.channels,
            2 * hyperparameters.channels,
            math.ceil(len(selected) / 2),
        )
        self.reconstruction_weight = hyperparameters.reconstruction_weight
        self.select = SelectColumns(selected)
        self.encode = nn.Sequential(  # Equation 5.
            encoding,
            conv1d_bn(encoding.steps, narrow),
            nn.ReLU(),
            conv1d_bn(narrow, wide, stride=2),
            nn.ReLU(),
            _Permuted(0, 2, 3, 1),
            nn.Flatten(),
            dense(wide * length, hyperparameters.bottleneck),
        )
        self.decode = nn.Sequential(  # Equation 6.
            nn.Linear(hyperparameters.bottleneck, wide * length),
            nn.ReLU(),
            nn.Unflatten(1, (1, length, wide)),
            _Permuted(0, 3, 1, 2),
            nn.ConvTranspose2d(wide, narrow, (1, 3), (1, 2), (0, 1), (0, 1 - len(selected) % 2)),
            nn.ReLU(),
            nn.ConvTranspose2d(narrow, 1, (1, 3), padding=(0, 1)),
            nn.Sigmoid(),
            nn.Flatten(),
        )
        self.classify = nn.Sequential(
            dense(hyperparameters.bottleneck, hyperparameters.bottleneck),
            nn.Linear(hyperparameters.bottleneck, context.class_count),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Return a logit for each class."""
        logits: Tensor = self.classify(self.encode(self.select(inputs)))
        return logits

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """Return the cross-entropy, plus the reconstruction error while training."""
        features = self.select(inputs)
        code = self.encode(features)
        loss = cross_entropy(self.classify(code), classes)
        if self.training:  # Equation 7. On held-out rows only the classes count.
            loss = loss + self.reconstruction_weight * mse_loss(self.decode(code), features)
        return loss


class _Permuted(nn.Module):
    """Maps lie in memory position by position. Flattened in that order, they need no copying."""

    def __init__(self, *axes: int) -> None:
        super().__init__()
        self.axes = axes

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(self.axes)
