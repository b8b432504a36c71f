"""A network's layout as data, which both the runtime and its PyTorch module are built from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layer:
    """One convolution. Maps are numbered from the input, 0, so layer k (from 0) makes map k + 1."""

    channels: int
    size: int = 1
    stride: int = 1
    padding: int = 0
    relu: bool = True
    depthwise: bool = False
    source: int = -1
    """The map that it reads; negative numbers count back from the newest."""
    add: int | None = None
    """A map added to the result, after being doubled in size if it is the smaller."""


def conv(channels: int, stride: int = 1, add: int | None = None) -> Layer:
    """A 3x3 convolution with a ReLU."""
    return Layer(channels, size=3, stride=stride, padding=1, add=add)


def depthwise(channels: int, stride: int = 1, source: int = -1, relu: bool = True) -> Layer:
    """A 3x3 filter for each channel."""
    return Layer(channels, size=3, stride=stride, padding=1, relu=relu, depthwise=True, source=source)


def separable(channels: int) -> list[Layer]:
    """A depthwise and a pointwise convolution, added to their input."""
    return [depthwise(channels, relu=False), Layer(channels, add=-2)]
