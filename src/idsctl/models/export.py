"""From a torch network to ONNX, so that scoring needs neither torch nor this version of it."""

import logging
import warnings

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn


def to_onnx(network: nn.Module, features: int) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It remarks on optional packages.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, features),),
            input_names=["features"],
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The exporter attaches stack traces, which would put this machine's paths in the model file.
    ClearMetadataAndDocStringPass()(program.model)
    graph: bytes = program.model_proto.SerializeToString()
    return graph
