"""The training loop that every network shares."""

import copy
import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn

from idsctl.arrays import Array
from idsctl.errors import IdsctlError
from idsctl.flows.encoding import quantile_knots
from idsctl.models.boosting import mimic
from idsctl.models.export import to_onnx
from idsctl.models.predictors import Network, Scale
from idsctl.models.registry import Device, Scaling
from idsctl.models.runtimes.network import scaled
from idsctl.models.task import Fitted, Rows, Task

_BATCH_ROWS = 256
_EPOCH_STEPS = (40, 1000)
"""The least and the most. A small table is passed over several times, a huge one in part."""
_LEARNING_RATE = 0.01
_AVERAGING = 0.98
_STATISTICS_STEPS = 16
_PATIENCE = 5
_NEGLIGIBLE_GAIN = 1e-4
_KNOTS = 256
_MIMICKED_ROWS = 20_000


def fit_network(build: Callable[[], nn.Module], task: Task) -> Fitted:
    """Train the network that `build` makes, which takes features scaled to [0, 1]."""
    settings = task.settings
    device = choose_device(settings.device)
    scales = [_fit_scale(column, settings.scaling) for column in task.training.features.T]

    def tensors(rows: Rows) -> tuple[Tensor, Tensor]:
        features = torch.from_numpy(scaled(rows.features, scales))
        return features.to(device), torch.from_numpy(rows.classes).long().to(device)

    torch.set_num_threads(settings.jobs)
    torch.manual_seed(settings.seed)
    torch.backends.cudnn.deterministic = True
    network = build().to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    best, losses = _train(network, tensors(task.training), tensors(task.held_out), task)
    graph = to_onnx(best.cpu(), len(scales))

    features = task.training.features
    sample = features[
        np.random.default_rng(settings.seed).permutation(len(features))[:_MIMICKED_ROWS]
    ]
    scores, _ = Network(scales, graph).scorer(len(scales), task.class_count).judge(sample, 1)
    return Fitted(Network(scales, graph, mimic(sample, scores, task)), losses)


def choose_device(wanted: Device) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        raise IdsctlError("--device cuda: torch finds no GPU here; use --device cpu")
    return torch.device("cpu")


def _fit_scale(values: Array, scaling: Scaling) -> Scale:
    points, places = quantile_knots(values, _KNOTS)
    kept = [0, -1] if scaling == "min-max" else np.arange(len(points))  # Equation 5 is the ends.
    return Scale(points[kept].tolist(), places[kept].tolist())


def _train(
    network: nn.Module, training: tuple[Tensor, Tensor], held_out: tuple[Tensor, Tensor], task: Task
) -> tuple[nn.Module, list[float]]:
    """What is judged and kept is a running average of the weights.

    It is as steady as a network whose learning rate has been wound down, but it is so after every
    epoch, which is what makes stopping early safe.
    """
    features, classes = training
    steps = int(np.clip(len(classes) // _BATCH_ROWS, *_EPOCH_STEPS))
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=1)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(_AVERAGING))
    batches = _batches(len(classes), classes.device)

    best, best_epoch, losses = average.module, 0, list[float]()
    for epoch in range(task.settings.epochs):
        for rows in islice(batches, steps):
            optimiser.zero_grad()
            cross_entropy(network(features[rows]), classes[rows]).backward()
            optimiser.step()
            average.update_parameters(network)
        # Averaged weights have batch statistics of their own, unlike those of any one step.
        update_bn((features[rows] for rows in islice(batches, _STATISTICS_STEPS)), average)
        loss = _loss(average.module.eval(), *held_out)
        lowest = min(losses, default=math.inf)
        if loss < lowest:
            best = copy.deepcopy(average.module)
        if loss < lowest - _NEGLIGIBLE_GAIN:
            best_epoch = epoch
        losses.append(loss)
        schedule.step(loss)
        task.advance(epoch + 1, task.settings.epochs)
        if epoch - best_epoch >= _PATIENCE:
            break
    return best, losses


def _batches(rows: int, device: torch.device) -> Iterator[Tensor]:
    """Row numbers without end, reshuffled for each pass. No batch is left with a lone row."""
    while True:
        yield from torch.randperm(rows).to(device).tensor_split(max(1, rows // _BATCH_ROWS))


@torch.no_grad()
def _loss(network: nn.Module, features: Tensor, classes: Tensor) -> float:
    logits = torch.cat([network(batch) for batch in features.split(4 * _BATCH_ROWS)])
    return cross_entropy(logits, classes).item()
