"""The training loop that every neural network shares."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn, update_bn

from idsctl._internal.arrays import Array
from idsctl.errors import IdsctlError
from idsctl.features.dataset import EncodedDataset
from idsctl.features.encoding import quantile_knots
from idsctl.models.base import FitContext, FitResult
from idsctl.models.inference.onnx import predict_from_logits
from idsctl.models.inference.scaling import MAX_KNOTS, Scaler
from idsctl.models.neural.federated import FedAvg
from idsctl.models.neural.onnx_export import to_onnx
from idsctl.models.neural.optimizer import BATCH_ROWS, BatchSampler, LocalOptimizer, TrainableModule
from idsctl.models.predictors import FeatureScale, Forest, NeuralNetwork
from idsctl.models.registry import Device, Scaling
from idsctl.models.training_log import Curve, TrainingLog
from idsctl.models.trees.boosting import fit_surrogate

_EPOCH_STEPS = (40, 1000)
"""The fewest and the most. A small table is passed over several times, a huge one in part."""
_EMA_DECAY = 0.98
_BATCH_NORM_STEPS = 16
_PATIENCE = 5
_MIN_IMPROVEMENT = 1e-4
_SURROGATE_ROWS = 20_000
_MAX_ROWS, _MAX_BYTES = 1_000_000, 1 << 31
"""Forty epochs draw 10 M rows, so more would each be seen only a few times."""
_MIN_ROWS_PER_CLASS = 100


Module = TypeVar("Module", bound=TrainableModule)


class Trainer:
    """Holds one fit's rows, and trains neural networks on them in one stage or several."""

    def __init__(
        self,
        context: FitContext,
        row_bytes: int = 0,
        class_weights: Callable[[Array, int], Array] | None = None,
    ) -> None:
        """`row_bytes` is what the caller will keep for each row. `class_weights` gives a weight for
        each class, whose training rows are then drawn that much more often."""
        settings = context.settings
        torch.set_num_threads(settings.jobs)
        torch.manual_seed(settings.seed)
        torch.backends.cudnn.deterministic = True
        self.device = _choose_device(settings.device)
        self._context = _sampled(context, row_bytes)
        training, held_out = self._context.training, self._context.held_out
        self._is_sample = len(training) < len(context.training)

        features = [rows.features() for rows in (training, held_out)]
        columns = features[0].T[: len(context.features)]
        self._scales = [_fit_scale(column, settings.scaling) for column in columns]
        self._scale = Scaler(self._scales)
        inputs = np.vstack([*map(self._scale, features)])
        classes = np.append(training.classes, held_out.classes)
        self.inputs = torch.from_numpy(inputs).to(self.device)
        """The training rows and then the held-out ones: features in [0, 1], and any tokens."""
        self.training_rows = len(training)
        self.class_weights = (
            class_weights(training.classes, context.class_count) if class_weights else None
        )
        self._classes = torch.from_numpy(classes).long().to(self.device)
        self._curves: list[Curve] = []

    def train(
        self,
        network: Module,
        stage: str,
        learning_rate: float,
        share: float = 1,
        inputs: Tensor | None = None,
        stops_early: bool = True,
    ) -> Module:
        """Train for at most `share` of the epochs, on `inputs` in place of the trainer's own.

        What is validated and returned is a running average of the weights. It is as steady as a
        network whose learning rate has been wound down, but it is so after every epoch, which is
        what makes stopping early safe.
        """
        inputs, classes = self.inputs if inputs is None else inputs, self._classes
        network.train().to(device=self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        epochs = math.ceil(share * self._context.settings.epochs)
        steps = int(np.clip(self.training_rows // BATCH_ROWS, *_EPOCH_STEPS))
        batches, clients = self._sampler(np.arange(self.training_rows)).batches(), self._clients()
        optimizer = (
            FedAvg(network, learning_rate, clients)
            if clients
            else LocalOptimizer(network, learning_rate, batches)
        )
        averaged = copy.deepcopy(network).to(self.device)  # On a GPU, that repacks an LSTM.
        weights = [[*each.parameters()] for each in (averaged, network)]
        curve = Curve(stage, [])

        best, best_epoch = averaged, 0
        for epoch in range(epochs):
            self._context.progress(stage, epoch, epochs, "epochs")
            total = torch.zeros((), device=self.device)
            for step in range(steps):
                total += optimizer.step(inputs, classes)
                get_ema_multi_avg_fn(_EMA_DECAY if epoch or step else 0)(*weights, None)
            # Averaged weights have batch statistics of their own, unlike those of any one step.
            update_bn((inputs[rows] for rows in islice(batches, _BATCH_NORM_STEPS)), averaged)

            lowest = min(curve.held_out, default=math.inf)
            curve.training.append(total.item() / steps)
            curve.held_out.append(latest := self._held_out_loss(averaged.eval(), inputs))
            if not stops_early:
                continue
            if latest < lowest:
                best = copy.deepcopy(averaged).to(self.device)
            if latest < lowest - _MIN_IMPROVEMENT:
                best_epoch = epoch
            optimizer.scheduler_step(latest)
            if epoch - best_epoch >= _PATIENCE:
                break
        self._curves.append(curve)
        return best

    def finish(
        self,
        network: nn.Module,
        log: TrainingLog | None = None,
        logits: Callable[[Tensor], Tensor] | None = None,
    ) -> FitResult:
        """Wrap up a trained network that takes `inputs`. `logits` may get given rows' sooner."""
        network.eval()

        def predict(features: Array, threshold: float) -> tuple[Array, Array]:
            inputs = torch.from_numpy(self._scale(features)).to(self.device)
            return predict_from_logits(in_batches(network, inputs).cpu().numpy(), threshold)

        def export() -> NeuralNetwork:
            explainer = self._explainer(logits or (lambda rows: network(self.inputs[rows])))
            width = self.inputs.shape[1]
            graph = to_onnx(network.cpu(), width)
            return NeuralNetwork(self._scales, width - len(self._scales), graph, explainer)

        sample = self.training_rows if self._is_sample else None
        log = replace(log or TrainingLog(), curves=self._curves, sample=sample)
        return FitResult(export, log, predict=predict)

    def _explainer(self, logits: Callable[[Tensor], Tensor]) -> Forest:
        random = np.random.default_rng(self._context.settings.seed)
        is_drawn = random.permutation(self.training_rows) < _SURROGATE_ROWS
        drawn = torch.from_numpy(np.flatnonzero(is_drawn))
        scores, _ = predict_from_logits(in_batches(logits, drawn).cpu().numpy(), 1)
        return fit_surrogate(
            replace(self._context.training.filter(is_drawn), classes=scores), self._context
        )

    def _sampler(self, rows: Array) -> BatchSampler:
        classes = self._context.training.classes[rows]
        weights = self.class_weights
        of_rows = None if weights is None else torch.from_numpy(weights[classes])
        return BatchSampler(torch.from_numpy(rows).to(self.device), of_rows)

    def _clients(self) -> list[BatchSampler]:
        """Return a sampler of each controller's own rows, if federated. Batch norm needs two
        rows."""
        if (controllers := self._context.training.controllers) is None:
            return []
        owned = (np.flatnonzero((controllers == it).any(axis=1)) for it in np.unique(controllers))
        return [self._sampler(rows) for rows in owned if len(rows) > 1]

    def _held_out_loss(self, network: TrainableModule, inputs: Tensor) -> float:
        def losses(rows: Tensor) -> Tensor:
            return network.loss(inputs[rows], self._classes[rows]).expand(len(rows))

        return in_batches(losses, torch.arange(self.training_rows, len(inputs))).mean().item()


@torch.no_grad()
def in_batches(work: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Apply a function to the rows a batch at a time, without gradients."""
    return torch.cat([work(batch) for batch in rows.split(BATCH_ROWS)])


def _sampled(context: FitContext, row_bytes: int) -> FitContext:
    """Keep as many flows as there is room for, and some of every class."""
    room, random = min(_MAX_ROWS, _MAX_BYTES / max(1, row_bytes)), np.random.default_rng(0)
    share = room / (len(context.training) + len(context.held_out))

    def sample(rows: EncodedDataset) -> EncodedDataset:
        shares = np.maximum(share, _MIN_ROWS_PER_CLASS / np.bincount(rows.classes).clip(1))
        return rows.filter(random.random(len(rows)) < shares[rows.classes])

    return replace(context, training=sample(context.training), held_out=sample(context.held_out))


def _choose_device(wanted: Device) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        raise IdsctlError("--device cuda: torch finds no GPU here; use --device cpu")
    return torch.device("cpu")


def _fit_scale(values: Array, scaling: Scaling) -> FeatureScale:
    points, places = quantile_knots(values, MAX_KNOTS)
    kept = [0, -1] if scaling == "min-max" else np.arange(len(points))  # Equation 5 is the ends.
    return FeatureScale(points[kept].tolist(), places[kept].tolist())
