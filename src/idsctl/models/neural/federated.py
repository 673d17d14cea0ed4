"""Steps of training: by one network on all the rows, or by a federation of its copies."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

BATCH_ROWS = 256


class Learner(nn.Module):
    """A network that gives a logit for each class, unless it has a `loss` of its own."""

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        return cross_entropy(self(inputs), classes)

    def constrain(self, rate: float) -> None:
        """Called after each step of training, with its learning rate."""


class Party(NamedTuple):
    """Those rows that one learner may see."""

    rows: Tensor
    chances: Tensor | None
    """If given, how often each is to be drawn."""

    def batches(self) -> Iterator[Tensor]:
        """Row numbers without end, drawn anew for each pass. No batch is left with a lone row."""
        count, ends = len(self.rows), None if self.chances is None else self.chances.cumsum(0)
        while True:
            if ends is None:
                order = torch.randperm(count)
            else:
                order = torch.searchsorted(ends, ends[-1] * torch.rand(count, dtype=ends.dtype))
            yield from self.rows[order].tensor_split(max(1, count // BATCH_ROWS))


class Solo:
    def __init__(self, network: Learner, rate: float, batches: Iterator[Tensor]) -> None:
        self.network = network
        self._batches = batches
        self._optimiser = torch.optim.AdamW(network.parameters(), rate, fused=True)
        self._schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self._optimiser, factor=0.5, patience=1
        )

    def step(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """Learn from one batch, and return the loss."""
        rows = next(self._batches)
        self._optimiser.zero_grad()
        loss = self.network.loss(inputs[rows], classes[rows])
        loss.backward()
        self._optimiser.step()
        self.network.constrain(self._optimiser.param_groups[0]["lr"])
        return loss.detach()

    def slow_down_unless_better(self, held_out_loss: float) -> None:
        self._schedule.step(held_out_loss)


class Federation:
    """Federated averaging (McMahan and others, 2017). Each party trains a copy on its own rows;
    the copies' weights are then averaged, in proportion to those rows, and handed back.

    That is done after every step. With more between, copies that see unlike traffic drift apart.
    """

    def __init__(self, network: Learner, rate: float, parties: list[Party]) -> None:
        self._copies = [Solo(copy.deepcopy(network), rate, party.batches()) for party in parties]
        sizes = torch.tensor([len(party.rows) for party in parties], device=parties[0].rows.device)
        self._shares = sizes / sizes.sum()
        networks = network, *(each.network for each in self._copies)
        self._weights = list(zip(*(each.parameters() for each in networks), strict=True))

    def step(self, inputs: Tensor, classes: Tensor) -> Tensor:
        losses = torch.stack([each.step(inputs, classes) for each in self._copies])
        with torch.no_grad():
            for shared, *own in self._weights:
                shared.copy_(torch.stack(own, dim=-1) @ self._shares)
                for each in own:
                    each.copy_(shared)
        return losses @ self._shares

    def slow_down_unless_better(self, held_out_loss: float) -> None:
        for each in self._copies:
            each.slow_down_unless_better(held_out_loss)
