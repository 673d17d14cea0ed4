"""Gradient steps: drawing mini-batches, and updating one neural network on them."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

BATCH_ROWS = 256


class TrainableModule(nn.Module):
    """A module that can be trained. It returns a logit for each class, unless it overrides
    `loss`."""

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """Return the mean loss on a batch."""
        return cross_entropy(self(inputs), classes)

    def constrain(self, learning_rate: float) -> None:
        """Adjust the weights after a step of training. By default, do nothing."""


class BatchSampler(NamedTuple):
    """Draws mini-batches from the rows that one optimiser may see."""

    rows: Tensor
    weights: Tensor | None
    """If given, each row's relative chance of being drawn."""

    def batches(self) -> Iterator[Tensor]:
        """Yield row numbers without end, drawn anew for each pass. No batch has a lone row."""
        count, ends = len(self.rows), None if self.weights is None else self.weights.cumsum(0)
        while True:
            if ends is None:
                order = torch.randperm(count)
            else:
                order = torch.searchsorted(ends, ends[-1] * torch.rand(count, dtype=ends.dtype))
            yield from self.rows[order].tensor_split(max(1, count // BATCH_ROWS))


class LocalOptimizer:
    """AdamW on one neural network, with a learning rate that halves on a plateau."""

    def __init__(
        self, network: TrainableModule, learning_rate: float, batches: Iterator[Tensor]
    ) -> None:
        self.network = network
        self._batches = batches
        self._optimizer = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
        self._scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self._optimizer, factor=0.5, patience=1
        )

    def step(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """Learn from one batch, and return the loss."""
        rows = next(self._batches)
        self._optimizer.zero_grad()
        loss = self.network.loss(inputs[rows], classes[rows])
        loss.backward()
        self._optimizer.step()
        self.network.constrain(self._optimizer.param_groups[0]["lr"])
        return loss.detach()

    def scheduler_step(self, held_out_loss: float) -> None:
        """Pass an epoch's validation loss to the learning-rate schedule."""
        self._scheduler.step(held_out_loss)
