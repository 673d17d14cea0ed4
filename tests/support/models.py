"""Training any kind of model quickly, and scoring a table with it."""

from itertools import pairwise
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import save_file

from support.cli import idsctl

VGG_16, VGG_19 = (2, 2, 3, 3, 3), (2, 2, 4, 4, 4)
QUICKLY = {
    "trees": [],
    "baseline": [],
    "pcnn": ["--epochs", 1],
    "ocae": ["--epochs", 1],
    "escnn": ["--epochs", 1],
    "vgg-lstm": ["--epochs", 1, "--backbone", "vgg.safetensors", "--image-size", 8],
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
    """An epoch has at least 40 steps, so one is enough for a network to learn a toy table."""
    if kind == "vgg-lstm":
        small_vgg()
    idsctl("train", flows, "--model", kind, *QUICKLY[kind], "-o", output, *options)
    return Path(output).absolute()


def detected(table, model, *options):
    table.to_csv("scored.csv", index=False)
    idsctl("detect", "scored.csv", "-m", model, *options)
    return pd.read_parquet("scored.detections.parquet")
