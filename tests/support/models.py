"""Training any kind of model quickly, and scoring a table with it."""

from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import torch
from safetensors.torch import save_file

from idsctl.models import practice
from support.cli import idsctl

VGG_16, VGG_19 = (2, 2, 3, 3, 3), (2, 2, 4, 4, 4)
QUICKLY = {
    "trees": [],
    "baseline": [],
    "pcnn": ["--epochs", 4],
    "ocae": ["--epochs", 4],
    "escnn": ["--epochs", 4],
    "vgg-lstm": ["--epochs", 4, "--backbone", "vgg.safetensors", "--image-size", 8],
}


def small_vgg(path="vgg.safetensors", blocks=VGG_19):
    """Random weights under the real names, with 16 channels throughout."""
    random, weights = torch.Generator().manual_seed(0), {}
    widths = pairwise([3, *[16] * sum(blocks)])
    for block, count in enumerate(blocks):
        for layer in range(count):
            name, (inputs, outputs) = (
                f"features.{2 * (sum(blocks[:block]) + layer) + block}",
                next(widths),
            )
            weights[f"{name}.weight"] = torch.randn(outputs, inputs, 3, 3, generator=random) / 8
            weights[f"{name}.bias"] = torch.full([outputs], 0.1)
    save_file(weights, path)
    return weights


def train(kind, flows, output, *options):
    """A network takes its 40 steps an epoch on small batches, which suit a toy table."""
    if kind == "vgg-lstm":
        small_vgg()
    with patch.object(practice, "BATCH_ROWS", 64):
        idsctl("train", flows, "--model", kind, *QUICKLY[kind], "-o", output, *options)
    return Path(output).absolute()


def detected(table, model, *options):
    table.to_csv("scored.csv", index=False)
    idsctl("detect", "scored.csv", "-m", model, *options)
    return pd.read_parquet("scored.detections.parquet")
