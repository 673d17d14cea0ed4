"""Flows and packets as grey images."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from idsctl.features.sequences import PACKET_SHAPE
from idsctl.models.base import FitContext

_MAX_LEVELS = 64


class _Pixel(NamedTuple):
    """Black up to `start` in its column, white from `end`. If they are equal, white just there."""

    column: int
    start: float
    end: float


class FeatureImage(nn.Module):
    """Draws each row of features as a square grey image.

    A categorical column is one-hot. The numeric ones share the other pixels, each as a bar that is
    as long as its value, so that a small difference is not just a slightly different grey.
    """

    columns: Tensor
    starts: Tensor
    slopes: Tensor

    def __init__(
        self,
        numeric: list[int],
        levels: dict[int, list[float]],
        size: int,
        has_bars: bool = True,
    ) -> None:
        """The image grows beyond `size` if it has too few pixels for one each."""
        super().__init__()
        pixels = [_Pixel(column, at, at) for column, values in levels.items() for at in values]
        self.size = max(size, math.ceil(math.sqrt(len(pixels) + len(numeric))))
        bar = (self.size**2 - len(pixels)) // max(1, len(numeric))
        spans = [(at / bar, (at + 1) / bar) if has_bars else (0, 1) for at in range(bar)]
        pixels += [_Pixel(column, *span) for column in numeric for span in spans]
        pixels += [_Pixel(0, -1, -1)] * (self.size**2 - len(pixels))
        columns, starts, ends = map(torch.tensor, zip(*pixels, strict=True))
        self.register_buffer("columns", columns)
        self.register_buffer("starts", starts.float())
        self.register_buffer("slopes", (1 / (ends - starts)).nan_to_num(posinf=0).float())

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (rows, features) to (rows, size, size)."""
        above = inputs.index_select(1, self.columns) - self.starts
        grey = torch.where(self.slopes > 0, (above * self.slopes).clamp(0, 1), (above == 0).float())
        return grey.reshape(-1, self.size, self.size)


def flow_image(training: Tensor, context: FitContext) -> FeatureImage:
    """Lay out the image of a flow, given the scaled training rows.

    Scaled categorical values rise with their frequency. The lowest, which unseen values share, gets
    no pixel; nor do any beyond the commonest few.
    """
    categorical = [
        column for column in context.selected if context.features[column] in context.categorical
    ]
    numeric = [column for column in context.selected if column not in categorical]
    levels = {c: training[:, c].unique()[1:][-_MAX_LEVELS:].tolist() for c in categorical}
    return FeatureImage(
        numeric, levels, context.settings.image_size, context.settings.scaling != "min-max"
    )


def packet_images(size: int) -> Tensor:
    """Draw each packet token from 1 up: bars for size and gap, one-hot direction and flags."""
    places = np.indices(PACKET_SHAPE).reshape(len(PACKET_SHAPE), -1).T
    packets = torch.from_numpy(places / (np.array(PACKET_SHAPE) - 1)).float()
    levels = {column: packets[:, column].unique().tolist() for column in (2, 3)}
    images: Tensor = FeatureImage([0, 1], levels, size)(packets)
    return images
