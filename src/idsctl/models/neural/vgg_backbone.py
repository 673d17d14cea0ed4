"""The frozen convolutions of an ImageNet VGG-19, from safetensors in a file or on the model hub."""

import hashlib
import logging
import re
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from idsctl.errors import InputError

_VGG_19, _VGG_16 = (2, 2, 4, 4, 4), (2, 2, 3, 3, 3)
"""The convolutions in each block."""
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HUB_FILE = "model.safetensors"
_ADVICE = "give --backbone a safetensors file of VGG-19 or VGG-16, or another name on the hub"


class Vgg(nn.Module):
    """The first blocks of a pretrained VGG, frozen. They turn grey images into feature maps."""

    mean: Tensor
    spread: Tensor

    def __init__(self, name: str, block: int) -> None:
        super().__init__()
        path = Path(name) if _is_file(name) else _download(name)
        convolutions = _convolutions(path, name)
        is_vgg_19 = len(convolutions) == sum(_VGG_19)
        self.architecture = "VGG-19" if is_vgg_19 else "VGG-16"
        with path.open("rb") as stream:
            self.sha256 = hashlib.file_digest(stream, "sha256").hexdigest()

        self.layers = nn.Sequential()
        for given, wanted in zip(
            (_VGG_19 if is_vgg_19 else _VGG_16)[:block], _VGG_19, strict=False
        ):
            own, convolutions = convolutions[:given], convolutions[given:]
            own += [_identity(own[-1].out_channels) for _ in range(wanted - given)]
            self.layers.extend(layer for each in own for layer in (each, nn.ReLU(inplace=True)))
            self.layers.append(nn.MaxPool2d(2, ceil_mode=True))
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).reshape(3, 1, 1))
        self.register_buffer("spread", torch.tensor(_IMAGENET_SPREAD).reshape(3, 1, 1))
        self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """Map (rows, height, width) to feature maps. Broadcasting repeats the grey in each
        colour."""
        maps: Tensor = self.layers((images.unsqueeze(1) - self.mean) / self.spread)
        return maps


def needs_download(name: str) -> bool:
    """Whether loading this backbone would connect to the model hub."""
    if _is_file(name):
        return False
    try:
        from huggingface_hub import try_to_load_from_cache

        return not isinstance(try_to_load_from_cache(name, _HUB_FILE), str)
    except (ImportError, ValueError):  # Loading then fails at once, and says why.
        return False


def _is_file(name: str) -> bool:
    """A mistyped path must not be sent to the hub as a name."""
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not name.endswith(".safetensors")
    return not is_hub_name or Path(name).parent.is_dir()


def _download(name: str) -> Path:
    """Once the weights are cached, the hub is not even asked whether they have changed."""
    try:
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.utils.tqdm import disable_progress_bars
    except ImportError as error:
        raise InputError(
            f"{name}: fetching it needs `pip install huggingface_hub`; or give --backbone a file"
        ) from error
    constants.HF_HUB_DISABLE_TELEMETRY = True  # A program may have imported it before idsctl.
    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        cached = try_to_load_from_cache(name, _HUB_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, _HUB_FILE))
    except Exception as error:  # Those of the hub and of its HTTP client share no narrower base.
        cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(f"{name}: the weights could not be fetched: {cause}; {_ADVICE}") from error


def _convolutions(path: Path, name: str) -> list[nn.Conv2d]:
    """As timm and torchvision name them: `features.0.weight`, `features.2.weight` and so on."""
    if not path.is_file():
        raise InputError(f"{name}: no such file; {_ADVICE}")
    try:
        with safe_open(path, "pt") as file:
            stored = {key: file.get_tensor(key) for key in file.keys() if "features." in key}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{name}: not a whole safetensors file; {_ADVICE}") from error

    numbers = sorted({int(n) for key in stored for n in re.findall(r"^features\.(\d+)\.", key)})
    layers, inputs = [], 3
    try:
        for number in numbers:
            weights = {part: stored[f"features.{number}.{part}"] for part in ("weight", "bias")}
            layers.append(nn.Conv2d(inputs, inputs := len(weights["bias"]), 3, padding=1))
            layers[-1].load_state_dict(weights)
    except (KeyError, RuntimeError):
        layers = []
    if len(layers) not in (sum(_VGG_19), sum(_VGG_16)):
        raise InputError(f"{name}: these are not the weights of a plain VGG; {_ADVICE}")
    return layers


def _identity(channels: int) -> nn.Conv2d:
    layer = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
    nn.init.dirac_(layer.weight)
    return layer
