"""From a torch network to ONNX, so that scoring needs neither torch nor this version of it."""

import io
import warnings

import torch
from torch import nn


def to_onnx(network: nn.Module, features: int) -> bytes:
    """By tracing, which takes a tenth of a second. The newer exporter takes four, which is a
    quarter of a short training. torch means to drop tracing, so its version has an upper bound."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.zeros(2, features),),
            graph := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["features"],
            dynamic_axes={"features": {0: "rows"}},
            dynamo=False,
        )
    return graph.getvalue()
