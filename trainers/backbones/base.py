"""What a backbone provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class Backbone(ABC):
    """A recipe: each call makes new layers."""

    width: int
    image_size: int
    # Whether inputs are strips of three patches, a third as high as the image.
    strips: bool

    @property
    @abstractmethod
    def channels(self) -> int:
        """Channels out of the last block."""

    @abstractmethod
    def trunk(self) -> nn.Module:
        """Every block but the last."""

    @abstractmethod
    def map_head(self) -> nn.Module:
        """The last block, keeping the trunk's resolution."""

    @abstractmethod
    def vector_head(self) -> nn.Module:
        """The last block, ending in [n, features]."""

    def encoder(self) -> nn.Module:
        return nn.Sequential(self.trunk(), self.vector_head())


def conv_norm(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    # Batch norm would cancel a bias.
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))
