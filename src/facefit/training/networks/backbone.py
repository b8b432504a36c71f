"""MobileNetV2 up to its 160-channel stage, as facefit layers, with its ImageNet weights."""

from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
lazy from huggingface_hub import hf_hub_download

from facefit.imaging.chroma import TO_RGB
from facefit.runtime.layers.design import Layer, conv, depthwise
from facefit.runtime.simd.lanes import padded
from facefit.training.networks.torch_network import TorchNetwork

HUB_NAME = "timm/mobilenetv2_100.ra_in1k"
_STAGES = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2))  # Channels, blocks, first stride.


def _named_layers() -> Iterator[tuple[Layer, str, str]]:
    """Each layer, with the names of its convolution and its normalisation in the published weights."""
    yield conv(32, 2), "conv_stem", "bn1"
    yield depthwise(32), "blocks.0.0.conv_dw", "blocks.0.0.bn1"
    yield Layer(16, relu=False), "blocks.0.0.conv_pw", "blocks.0.0.bn2"
    width = 16
    for stage, (channels, blocks, stride) in enumerate(_STAGES, 1):
        for block in range(blocks):
            name = f"blocks.{stage}.{block}"
            yield Layer(6 * width), f"{name}.conv_pw", f"{name}.bn1"
            yield depthwise(6 * width, 1 if block else stride), f"{name}.conv_dw", f"{name}.bn2"
            yield Layer(padded(channels), relu=False, add=-3 if block else None), f"{name}.conv_pwl", f"{name}.bn3"
            width = channels


LAYERS = [layer for layer, _, _ in _named_layers()]
STRIDE_4, STRIDE_8, STRIDE_16 = 9, 18, 39
"""The last map at each resolution."""


def download_weights() -> Path:
    return Path(hf_hub_download(HUB_NAME, "model.safetensors"))


@torch.no_grad()
def load_weights(network: TorchNetwork, file: Path) -> None:
    """Start a network whose first layers are some or all of `LAYERS` from the published weights."""
    published, own = load_file(file), network.state_dict()
    to_rgb = torch.tensor(TO_RGB[:, : own["convolutions.0.weight"].shape[1]])
    published["conv_stem.weight"] = torch.einsum("ocij,cd->odij", published["conv_stem.weight"], to_rgb)
    for index, (layer, convolution, norm) in enumerate(_named_layers()):
        if layer != network.layers[index]:
            break
        weight, target = published[f"{convolution}.weight"], own[f"convolutions.{index}.weight"]
        target[:, weight.shape[1] :] = 0  # Channels added to fill a vector start with no effect.
        target[: len(weight), : weight.shape[1]] = weight
        for part in ("weight", "bias", "running_mean", "running_var"):
            own[f"norms.{index}.{part}"][: len(weight)] = published[f"{norm}.{part}"]
