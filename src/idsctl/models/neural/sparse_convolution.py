"""The decomposed convolution of the sparse-network paper, whose equation numbers these are.

A dense kernel becomes a mix of the input channels (P), a few basis kernels for each mixed channel
(W), and a matrix from the bases to the outputs (S). Penalties empty most of S, and a basis whose
row of S is empty need not be computed.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, normalize, softshrink

SIDE = 3
_GROUP = 4
"""onnxruntime has its fast convolutions for channels in multiples of this."""
_NEGLIGIBLE = 0.03
"""A share of the greatest weight in S before the penalties set in."""


class SparseConvolution(nn.Module):
    """A convolution that is factored into P, W and S, so that it can be pruned."""

    kept: Tensor

    def __init__(self, dense: nn.Conv2d, bases: int) -> None:
        """Start from the principal components of a trained kernel. With 9 bases nothing is lost."""
        super().__init__()
        kernel = dense.weight.detach().flatten(2).permute(1, 0, 2)  # (inputs, outputs, SIDE²)
        mix = torch.linalg.svd(kernel.flatten(1), full_matrices=False).U.T
        mixed = torch.einsum("ik,kjs->ijs", mix, kernel)  # R of equation 2.
        basis = torch.linalg.svd(mixed, full_matrices=False).Vh[:, :bases]
        self.mix = nn.Parameter(mix.contiguous())
        self.basis = nn.Parameter(basis.contiguous())
        self.matrix = nn.Parameter(basis @ mixed.mT)  # (inputs, bases, outputs), by equation 4.
        self.bias = dense.bias
        self._negligible = _NEGLIGIBLE * self.matrix.abs().max().item()
        self.register_buffer("kept", torch.ones_like(self.matrix, dtype=torch.bool))

    def forward(self, maps: Tensor) -> Tensor:
        """Convolve by equations 2 and 4, with the factors multiplied out into one dense kernel."""
        kernel = torch.einsum("ik,iqs,iqj->jks", *self._factors())
        return conv2d(maps, kernel.unflatten(2, (SIDE, SIDE)), self.bias, padding="same")

    @torch.no_grad()
    def shrink(self, l1: float, group: float) -> None:
        """Apply the two penalties of equation 8, as a proximal step of those sizes.

        As terms of the loss they would only make the weights tremble around 0, since Adam takes
        steps of much the same size however slight the gradient.
        """
        matrix = softshrink(self.matrix, l1)
        self.matrix.copy_(
            normalize(matrix, dim=2) * (matrix.norm(dim=2, keepdim=True) - group).relu()
        )

    @torch.no_grad()
    def prune(self, share: float) -> None:
        """Drop the weights that the penalties left negligible, and then the weakest bases until
        at most `share` of the dense multiplications are run. A few may always stay."""
        inputs, _, outputs = self.matrix.shape
        max_bases = _GROUP * max(
            1, int(share * self.dense_cost / (inputs + SIDE**2 + outputs) / _GROUP)
        )
        kept = self.matrix.abs() >= self.matrix.abs().max().clamp(max=self._negligible)
        strength = (self.matrix * kept).norm(dim=2)
        is_strong = torch.zeros_like(strength, dtype=torch.bool)
        is_strong.view(-1)[strength.flatten().topk(min(max_bases, strength.numel())).indices] = True
        self.kept = kept & is_strong.unsqueeze(2)

    @torch.no_grad()
    def compacted(self) -> nn.Sequential:
        """Return the same function as three small convolutions (equations 3, 5 and 6)."""
        mix, basis, matrix = self._factors()
        inputs, bases, outputs = matrix.shape
        is_live = self.kept.any(dim=2).flatten()
        count = min(len(is_live), _GROUP * math.ceil(is_live.sum() / _GROUP))
        live = is_live.int().argsort(descending=True, stable=True)[:count]
        mixing = nn.Conv2d(inputs, count, 1, bias=False)
        filtering = nn.Conv2d(count, count, SIDE, padding=SIDE // 2, groups=count, bias=False)
        combining = nn.Conv2d(count, outputs, 1)
        weights = mix[live // bases], basis.flatten(0, 1)[live], matrix.flatten(0, 1)[live].T
        for layer, weight in zip((mixing, filtering, combining), weights, strict=True):
            layer.weight = nn.Parameter(weight.reshape_as(layer.weight).contiguous())
        combining.bias = self.bias
        return nn.Sequential(mixing, filtering, combining)

    @property
    def dense_cost(self) -> int:
        """The dense convolution's multiplications for each position of the map."""
        inputs, _, outputs = self.matrix.shape
        return inputs * outputs * SIDE**2

    @property
    def sparse_cost(self) -> int:
        """The multiplications for each position by equation 7: the weights left in S, the bases
        that they use, and those bases' channels."""
        bases = self.kept.any(dim=2)
        return int(self.kept.sum() + bases.sum() * SIDE**2 + bases.any(dim=1).sum() * len(self.mix))

    def _factors(self) -> tuple[Tensor, Tensor, Tensor]:
        """P and W have rows of unit length, or S could dodge the penalties by inflating them."""
        return normalize(self.mix, dim=1), normalize(self.basis, dim=2), self.matrix * self.kept
