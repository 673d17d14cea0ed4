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
from idsctl.models.neural.federated import Learner
from idsctl.models.neural.layers import Columns, Gauges, along, dense
from idsctl.models.neural.trainer import Trainer


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float = hyperparameter(0.01, 0.001, 0.03)
    channels: int = hyperparameter(16, 8, 48)
    bottleneck: int = hyperparameter(64, 16, 128)
    reconstruction_weight: float = hyperparameter(1.0, 0.1, 30.0)


def fit(task: FitContext) -> FitResult:
    knobs, trainer = Hyperparameters(**task.tuned), Trainer(task)
    network = Ocae(task, knobs)
    return trainer.finish(trainer.train(network, "autoencoder", knobs.learning_rate))


class Ocae(Learner):
    def __init__(self, task: FitContext, knobs: Hyperparameters) -> None:
        super().__init__()
        selected, gauges = task.selected, Gauges(task.settings.scaling)
        narrow, wide, length = knobs.channels, 2 * knobs.channels, math.ceil(len(selected) / 2)
        self.reconstruction_weight = knobs.reconstruction_weight
        self.select = Columns(selected)
        self.encode = nn.Sequential(  # Equation 5.
            gauges,
            along(gauges.steps, narrow),
            nn.ReLU(),
            along(narrow, wide, stride=2),
            nn.ReLU(),
            _Permuted(0, 2, 3, 1),
            nn.Flatten(),
            dense(wide * length, knobs.bottleneck),
        )
        self.decode = nn.Sequential(  # Equation 6.
            nn.Linear(knobs.bottleneck, wide * length),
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
            dense(knobs.bottleneck, knobs.bottleneck), nn.Linear(knobs.bottleneck, task.class_count)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.classify(self.encode(self.select(inputs)))
        return logits

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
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
