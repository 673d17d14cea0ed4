"""`escnn`: the evolutionary sparse convolution network.

An LSTM learns to predict a host's next action. Its hidden states, one row for each action, make a
matrix, which convolutions classify together with the flow's own features. Those are trained dense,
then decomposed, fine-tuned under penalties, pruned, and fine-tuned again.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from idsctl._internal.arrays import Array
from idsctl.features.sequences import ACTION_TOKENS, ACTIONS_KEPT
from idsctl.models.base import FitContext, FitResult
from idsctl.models.hyperparameters import hyperparameter
from idsctl.models.neural.layers import PiecewiseLinearEncoding, SelectColumns, dense
from idsctl.models.neural.optimizer import TrainableModule
from idsctl.models.neural.sparse_convolution import SIDE, SparseConvolution
from idsctl.models.neural.trainer import Trainer, in_batches
from idsctl.models.training_log import Multiplications, TrainingLog

_FEATURE_BINS = 16
_HIDDEN, _LSTM_LAYERS, _DROPOUT = 16, 3, 0.1
_INPUT_GAIN = 4
_MAP_SIDE = 8
_CHANNELS = (32, 64, 64)
_UNITS = 64
_MAX_COST_SHARE = 0.2
"""The most multiplications that the pruned network may run, as a share of the dense one's."""
_LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of `escnn`, all of which govern pruning."""

    l1_penalty: float = hyperparameter(0.05, 0.005, 0.5)
    group_penalty: float = hyperparameter(1.0, 0.1, 10.0)
    first_bases: int = hyperparameter(4, 1, SIDE**2)
    second_bases: int = hyperparameter(4, 1, SIDE**2)


def fit(context: FitContext) -> FitResult:
    """Train the LSTM and the dense classifier, then prune and fine-tune unless `dense` is set."""
    length = ACTIONS_KEPT if context.sequence else len(context.selected)
    states = 4 * (len(context.selected) + length * _HIDDEN)  # Bytes, held twice as they are joined.
    hyperparameters, trainer = (
        Hyperparameters(**context.hyperparameters),
        Trainer(context, 2 * states, _class_weights),
    )
    assert trainer.class_weights is not None
    training = trainer.inputs[: trainer.training_rows].cpu()
    action_predictor = trainer.train(
        ActionPredictor(context, length, training), "next action", _LEARNING_RATE, share=0.1
    )
    inputs = in_batches(action_predictor, trainer.inputs)

    network = Classifier(context, length, trainer.class_weights)
    network = trainer.train(
        network, "dense", _LEARNING_RATE, 1 if context.settings.dense else 0.25, inputs
    )
    if context.settings.dense:
        return trainer.finish(nn.Sequential(action_predictor, network))

    network.decompose(hyperparameters)
    network = trainer.train(
        network, "penalised", _LEARNING_RATE / 2, 0.15, inputs, stops_early=False
    )
    elsewhere = action_predictor.multiplications + network.other_multiplications
    network.prune(elsewhere)
    network = trainer.train(network, "pruned", _LEARNING_RATE / 2, 0.5, inputs)
    log = TrainingLog(multiplications=network.compact(elsewhere))
    return trainer.finish(nn.Sequential(action_predictor, network), log)


def _class_weights(classes: Array, count: int) -> Array:
    """Benign flows and attacks get half of the draws each. The attacks share theirs by the roots
    of their counts, since equal shares would spend most of training on a few rare rows."""
    sizes = np.bincount(classes, minlength=count).clip(1)
    shares = np.append(1, np.sqrt(sizes[1:]) / np.sqrt(sizes[1:]).sum())
    weights: Array = shares / sizes
    return weights


class ActionPredictor(TrainableModule):
    """The LSTM that predicts a host's next action (equations 9 to 14).

    Without a host's actions, the flow's binned features are the tokens.
    """

    offsets: Tensor

    def __init__(self, context: FitContext, length: int, training: Tensor) -> None:
        super().__init__()
        self.has_actions = context.sequence is not None
        self.length = length
        kinds = ACTION_TOKENS if self.has_actions else _FEATURE_BINS
        # A bin means something else for each feature, so each has embeddings of its own.
        offsets = torch.arange(self.length) * (0 if self.has_actions else kinds)
        self.register_buffer("offsets", offsets)
        self.select = SelectColumns(context.selected)
        self.embed = nn.Embedding(int(offsets[-1]) + kinds, _HIDDEN)
        self.lstm = nn.LSTM(_HIDDEN, _HIDDEN, _LSTM_LAYERS, batch_first=True, dropout=_DROPOUT)
        for layer in range(_LSTM_LAYERS):  # With the usual start, a token fades on its way up.
            nn.init.orthogonal_(self.lstm.get_parameter(f"weight_ih_l{layer}"), gain=_INPUT_GAIN)
        self.predict = nn.Linear(_HIDDEN, kinds)
        # Left to learn how common each token is, the states would saturate and forget the tokens.
        counts = self._tokens(training).flatten().bincount(minlength=kinds)
        self.predict.bias = nn.Parameter((counts + 0.1).log())

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the selected features, followed by the matrix of hidden states, row by row."""
        return torch.cat([self.select(inputs), self._states(self._tokens(inputs)).flatten(1)], 1)

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """Return the cross-entropy of predicting each token from those before it."""
        tokens = self._tokens(inputs)
        logits = self.predict(self._states(tokens)[:, :-1])
        total = cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="sum")
        return total / tokens.numel()  # A mean would divide by 0 if there were one feature.

    @property
    def multiplications(self) -> int:
        """The LSTM's multiplications for one flow."""
        return self.length * _weights_in(self.lstm)

    def _tokens(self, inputs: Tensor) -> Tensor:
        if self.has_actions:
            return inputs[:, -ACTIONS_KEPT:].long()
        bins: Tensor = (self.select(inputs) * _FEATURE_BINS).clamp(max=_FEATURE_BINS - 1)
        return bins.long()

    def _states(self, tokens: Tensor) -> Tensor:
        states: Tensor = self.lstm(self.embed(tokens + self.offsets))[0]
        return states


class Classifier(TrainableModule):
    """Convolutions over the LSTM's hidden states, joined with the flow's own features."""

    sampling_bias: Tensor

    def __init__(self, context: FitContext, length: int, weights: Array) -> None:
        super().__init__()
        first, second, third = _CHANNELS
        features, encoding = (
            len(context.selected),
            PiecewiseLinearEncoding(context.settings.scaling),
        )
        stride = math.ceil(length / _MAP_SIDE)
        height = math.ceil(length / stride)
        self.features, self.positions = features, height * _HIDDEN // 2
        self.penalties: tuple[float, float] | None = None
        self.stem = nn.Sequential(  # However long the sequence, at most 8 x 8 positions remain.
            nn.BatchNorm1d(length * _HIDDEN),
            nn.Unflatten(1, (1, length, _HIDDEN)),
            nn.ZeroPad2d((1, 0, height * stride - length, 0)),
            nn.Conv2d(1, first, (stride, SIDE), (stride, 2)),
            nn.ReLU(),
        )
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, outputs, SIDE, padding=SIDE // 2)
            for inputs, outputs in ((first, second), (second, third))
        )
        self.of_matrix = nn.Sequential(
            nn.MaxPool2d((1, _HIDDEN // 2)), nn.Flatten(), dense(third * height, _UNITS)
        )
        self.of_flow = nn.Sequential(
            encoding, nn.Flatten(), dense(encoding.steps * features, _UNITS)
        )
        self.classify = nn.Sequential(dense(2 * _UNITS, _UNITS), nn.Linear(_UNITS, len(weights)))
        self.register_buffer("sampling_bias", torch.from_numpy(weights).log().float())

    def forward(self, inputs: Tensor) -> Tensor:
        """Return a logit for each class, given the output of `ActionPredictor`."""
        maps = self.stem(inputs[:, self.features :])
        for convolution in self.convolutions:
            maps = convolution(maps).relu()
        joined = torch.cat([self.of_matrix(maps), self.of_flow(inputs[:, : self.features])], 1)
        logits: Tensor = self.classify(joined)
        return logits

    def loss(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """Return the cross-entropy, adjusted for the balanced sampling so that scores stay true to
        the real shares of the classes."""
        return cross_entropy(self(inputs) + self.training * self.sampling_bias, classes)

    def constrain(self, learning_rate: float) -> None:
        """Apply the sparsity penalties, between `decompose` and `prune`."""
        if self.penalties:
            for each in self._sparse():
                each.shrink(*(learning_rate * penalty for penalty in self.penalties))

    def decompose(self, hyperparameters: Hyperparameters) -> None:
        """Replace the dense convolutions by sparse ones, and switch the penalties on."""
        bases = hyperparameters.first_bases, hyperparameters.second_bases
        self.convolutions = nn.ModuleList(map(SparseConvolution, self.convolutions, bases))  # type: ignore[arg-type]
        self.penalties = hyperparameters.l1_penalty, hyperparameters.group_penalty

    @property
    def other_multiplications(self) -> int:
        """The multiplications outside the convolutions that are decomposed."""
        flat = sum(map(_weights_in, (self.of_matrix, self.of_flow, self.classify)))
        return self.positions * _weights_in(self.stem) + flat

    def prune(self, elsewhere: int) -> None:
        """Prune to the budget, given the multiplications that are run elsewhere."""
        self.penalties = None
        own = self._dense_multiplications()
        share = (_MAX_COST_SHARE * (own + elsewhere) - elsewhere) / own
        for each in self._sparse():
            each.prune(share)

    def compact(self, elsewhere: int) -> Multiplications:
        """Take the pruned bases out, and count what is left."""
        sparse, before = self._sparse(), self._dense_multiplications()
        self.convolutions = nn.ModuleList(each.compacted() for each in sparse)
        return Multiplications(
            dense=before,
            sparse=self.positions * sum(each.sparse_cost for each in sparse),
            run=self.positions * _weights_in(self.convolutions),
            elsewhere=elsewhere,
        )

    def _dense_multiplications(self) -> int:
        return self.positions * sum(each.dense_cost for each in self._sparse())

    def _sparse(self) -> list[SparseConvolution]:
        return [each for each in self.convolutions if isinstance(each, SparseConvolution)]


def _weights_in(layers: nn.Module) -> int:
    return sum(weights.numel() for weights in layers.parameters() if weights.dim() > 1)
