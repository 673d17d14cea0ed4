"""`vgg-lstm`: a frozen VGG-19 with a CNN and three LSTM layers on top.

A flow's image passes through VGG-19 and the CNN. The LSTM then steps over the positions of the
resulting map or, if flows carry their first packets, over the flow and those packets, each of
which is an image too.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from idsctl.models.base import FitContext, FitResult
from idsctl.models.hyperparameters import hyperparameter
from idsctl.models.neural.images import FeatureImage, flow_image, packet_images
from idsctl.models.neural.layers import dense
from idsctl.models.neural.optimizer import TrainableModule
from idsctl.models.neural.trainer import Trainer, in_batches
from idsctl.models.neural.vgg_backbone import Vgg
from idsctl.models.training_log import Backbone, TrainingLog

_CHANNELS, _HIDDEN, _LSTM_LAYERS, _DROPOUT = 64, 32, 3, 0.1
_MAX_SIDE = 4
_COPIES_OF_IMAGE = 3
"""How many copies of an image exist while the images are drawn and compared."""
_IMAGES_AT_ONCE = 32


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of `vgg-lstm`: those of the CNN on top of the backbone."""

    learning_rate: float = hyperparameter(0.005, 0.0005, 0.02)
    layers: int = hyperparameter(1, 1, 3)
    kernel: int = hyperparameter(3, 2, 4)


def fit(context: FitContext) -> FitResult:
    """Pass each distinct image through the backbone once, and train the head on the feature
    maps."""
    settings, hyperparameters = context.settings, Hyperparameters(**context.hyperparameters)
    vgg: Vgg = context.pretrained
    trainer = Trainer(context, _row_bytes(context, vgg))
    features, tokens = trainer.inputs.tensor_split([len(context.features)], dim=1)
    to_image = flow_image(features[: trainer.training_rows], context)
    images, image_of_flow = to_image.to(trainer.device)(features).unique(dim=0, return_inverse=True)
    packets = packet_images(to_image.size).to(trainer.device) if context.sequence else images[:0]
    maps = _frozen_maps(vgg.to(trainer.device), torch.cat([packets, images]), context)

    head = Head(
        _FeatureMaps(maps, len(packets)), tokens.shape[1], context.class_count, hyperparameters
    )
    inputs = torch.column_stack([image_of_flow + len(packets), tokens.long()])
    head = trainer.train(head, "CNN and LSTM", hyperparameters.learning_rate, inputs=inputs)
    backbone = Backbone(
        settings.backbone, vgg.architecture, vgg.sha256, settings.block, to_image.size
    )
    whole = VggLstm(to_image, vgg, head, len(context.features))
    return trainer.finish(whole, TrainingLog(backbone=backbone), lambda rows: head(inputs[rows]))


def _row_bytes(context: FitContext, vgg: Vgg) -> int:
    """Return the size of a flow's image and feature map, which are kept throughout training."""
    size = flow_image(torch.from_numpy(next(context.training.pieces())), context).size
    image = torch.zeros(1, size, size)
    return int(vgg.cpu()(image).nbytes + _COPIES_OF_IMAGE * image.nbytes)


def _frozen_maps(vgg: Vgg, images: Tensor, context: FitContext) -> Tensor:
    """Return the backbone's feature maps. They are cached, since the members of an ensemble and the
    trials of a search mostly have the same images."""
    if not torch.equal(context.cache.get("images", images[:0]), images):
        context.cache.update(images=images[:0], maps=None)  # There may be no room for both.
        _, *shape = vgg(images[:1]).shape
        kept = torch.empty(
            len(images), *shape, device=images.device, memory_format=torch.channels_last
        )
        for first in range(0, len(images), _IMAGES_AT_ONCE):
            context.progress("backbone", first, len(images), "images")
            kept[first : first + _IMAGES_AT_ONCE] = vgg(images[first : first + _IMAGES_AT_ONCE])
        context.cache.update(images=images, maps=kept)
    maps: Tensor = context.cache["maps"]
    return maps


@dataclass(frozen=True)
class _FeatureMaps:
    """What VGG-19 made of every kind of packet, and then of each distinct flow."""

    maps: Tensor
    packets: int

    def __getitem__(self, numbers: Tensor) -> Tensor:
        return self.maps[numbers]

    def __deepcopy__(self, memo: object) -> "_FeatureMaps":
        """Training copies its network after every good epoch."""
        return self


class Head(TrainableModule):
    """The CNN, the LSTM and the classifier: all that is trained."""

    def __init__(
        self, maps: _FeatureMaps, length: int, classes: int, hyperparameters: Hyperparameters
    ) -> None:
        """`length` is that of a flow's sequence of packets, or 0."""
        super().__init__()
        _, channels, side, _ = maps.maps.shape
        patch = math.ceil(side / _MAX_SIDE)
        positions = math.ceil(side / patch) ** 2
        self.maps = maps
        self.cnn = nn.Sequential(
            nn.ZeroPad2d((0, -side % patch, 0, -side % patch)),
            *_stage(nn.Conv2d(channels, _CHANNELS, patch, patch, bias=False)),
        )
        margins = ((hyperparameters.kernel - 1) // 2, hyperparameters.kernel // 2) * 2
        for _ in range(hyperparameters.layers):
            convolution = nn.Conv2d(_CHANNELS, _CHANNELS, hyperparameters.kernel, bias=False)
            self.cnn.extend([nn.ZeroPad2d(margins), *_stage(convolution)])
        if length:
            self.of_flow = dense(_CHANNELS * positions, _CHANNELS)
            self.of_packet = nn.Linear(_CHANNELS * positions, _CHANNELS)
        self.lstm = nn.LSTM(
            _CHANNELS, _HIDDEN, _LSTM_LAYERS, batch_first=True, dropout=_DROPOUT, bidirectional=True
        )
        steps = 1 + length if length else positions
        self.classify = nn.Sequential(
            nn.Flatten(),
            nn.Dropout(_DROPOUT),
            dense(steps * 2 * _HIDDEN, _CHANNELS),
            nn.Linear(_CHANNELS, classes),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the logits, given the number of each flow's image and its packets' tokens."""
        if not self.maps.packets:
            return self.predict(self.cnn(self.maps[inputs[:, 0]]), None)
        kinds, places = inputs[:, 1:].unique(return_inverse=True)
        # In one batch, so that flows and packets are normalised alike in training and after it.
        images = torch.cat([inputs[:, 0], (kinds - 1).relu()])
        flows, packets = self.cnn(self.maps[images]).tensor_split([len(inputs)])
        steps = self.of_packet(packets.flatten(1)) * (kinds > 0).unsqueeze(1)
        return self.predict(flows, embedding(places, steps))

    def packet_table(self) -> Tensor:
        """Return the LSTM's input for every packet token."""
        kinds = torch.arange(self.maps.packets)
        steps = in_batches(lambda some: self.of_packet(self.cnn(self.maps[some]).flatten(1)), kinds)
        return pad(steps, (0, 0, 1, 0))

    def predict(self, maps: Tensor, packets: Tensor | None) -> Tensor:
        """Return the logits, given the CNN's map of each flow and the inputs for its packets."""
        if packets is None:
            steps = maps.flatten(2).transpose(1, 2)
        else:
            steps = torch.cat([self.of_flow(maps.flatten(1)).unsqueeze(1), packets], dim=1)
        logits: Tensor = self.classify(self.lstm(steps)[0])
        return logits


def _stage(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(_CHANNELS), nn.ReLU()]


class VggLstm(nn.Module):
    """The whole network, for export. Kinds of packet are few, so it looks them up in a table."""

    packet_steps: Tensor | None

    def __init__(self, to_image: FeatureImage, vgg: Vgg, head: Head, features: int) -> None:
        super().__init__()
        self.to_image, self.vgg, self.head, self.features = to_image, vgg, head, features
        self.register_buffer("packet_steps", head.packet_table() if head.maps.packets else None)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return a logit for each class."""
        packets = None
        if self.packet_steps is not None:
            packets = embedding(inputs[:, self.features :].long(), self.packet_steps)
        return self.head.predict(self.head.cnn(self.vgg(self.to_image(inputs))), packets)
