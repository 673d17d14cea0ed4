"""Federated averaging: training one neural network on rows that its clients do not share."""

import copy

import torch
from torch import Tensor

from idsctl.models.neural.optimizer import BatchSampler, LocalOptimizer, TrainableModule


class FedAvg:
    """Federated averaging (McMahan and others, 2017). Each client trains a copy on its own rows;
    the copies' weights are then averaged, in proportion to those rows, and handed back.

    That is done after every step. With more between, copies that see unlike traffic drift apart.
    """

    def __init__(
        self, network: TrainableModule, learning_rate: float, clients: list[BatchSampler]
    ) -> None:
        self._clients = [
            LocalOptimizer(copy.deepcopy(network), learning_rate, client.batches())
            for client in clients
        ]
        sizes = torch.tensor(
            [len(client.rows) for client in clients], device=clients[0].rows.device
        )
        self._shares = sizes / sizes.sum()
        networks = network, *(each.network for each in self._clients)
        self._weights = list(zip(*(each.parameters() for each in networks), strict=True))

    def step(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """Take one step on each client, average the weights, and return the mean loss."""
        losses = torch.stack([each.step(inputs, classes) for each in self._clients])
        with torch.no_grad():
            for shared, *own in self._weights:
                shared.copy_(torch.stack(own, dim=-1) @ self._shares)
                for each in own:
                    each.copy_(shared)
        return losses @ self._shares

    def scheduler_step(self, held_out_loss: float) -> None:
        """Pass an epoch's validation loss to each client's learning-rate schedule."""
        for each in self._clients:
            each.scheduler_step(held_out_loss)
