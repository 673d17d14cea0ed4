"""Exporting a torch module to ONNX, so that scoring needs neither torch nor this version of it."""

import copy
import logging
import warnings

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

_OPSET = 20
"""Fixed, so that a newer torch writes nothing that the oldest allowed onnxruntime cannot run."""
_GATE_ORDER = (0, 3, 1, 2)
"""Where torch has ONNX's input, output, forget and cell gates."""


def to_onnx(network: nn.Module, features: int) -> bytes:
    """Return the serialised graph of a module that takes rows of that many features."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It misses torchvision.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _with_onnx_lstms(network).eval(),
            (torch.zeros(2, features),),
            input_names=["features"],
            dynamic_shapes=({0: "rows"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Its stack traces name the install's paths.
    graph: bytes = program.model_proto.SerializeToString()
    return graph


def _with_onnx_lstms(network: nn.Module) -> nn.Module:
    network = copy.deepcopy(network)
    for name, module in [*network.named_modules()]:
        if isinstance(module, nn.LSTM):
            network.set_submodule(name, _OnnxLstm(module))
    return network


class _OnnxLstm(nn.Module):
    """Stands for a batch-first `nn.LSTM`, of which only the output is used. The exporter would
    reach the same operators, but by tracing every step of every layer, which takes far longer."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_OnnxLstmLayer(lstm, at) for at in range(lstm.num_layers)))

    def forward(self, steps: Tensor) -> tuple[Tensor, None]:
        states: Tensor = self.layers(steps.transpose(0, 1))
        return states.transpose(0, 1), None


class _OnnxLstmLayer(nn.Module):
    def __init__(self, lstm: nn.LSTM, layer: int) -> None:
        super().__init__()
        suffixes = ["", "_reverse"] if lstm.bidirectional else [""]

        def stacked(name: str) -> Tensor:
            own = torch.stack([lstm.get_parameter(f"{name}_l{layer}{each}") for each in suffixes])
            return torch.cat([own.chunk(4, dim=1)[gate] for gate in _GATE_ORDER], dim=1)

        self.input_weights = nn.Parameter(stacked("weight_ih"))
        self.hidden_weights = nn.Parameter(stacked("weight_hh"))
        self.biases = nn.Parameter(torch.cat([stacked("bias_ih"), stacked("bias_hh")], dim=1))

    def forward(self, steps: Tensor) -> Tensor:
        """From (steps, rows, inputs) to (steps, rows, directions x units)."""
        directions, _, units = self.hidden_weights.shape
        states = torch.onnx.ops.symbolic(
            "LSTM",
            (steps, self.input_weights, self.hidden_weights, self.biases),
            {"hidden_size": units, "direction": "bidirectional" if directions > 1 else "forward"},
            dtype=steps.dtype,
            shape=(steps.shape[0], directions, steps.shape[1], units),
            version=_OPSET,
        )
        return states.transpose(1, 2).flatten(2) if directions > 1 else states.squeeze(1)
