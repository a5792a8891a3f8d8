"""What a backbone provides."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Channels in an AVX-512 register.
VECTOR_WIDTH = 16


def casting(images: Tensor, bfloat16: bool) -> AbstractContextManager[object]:
    return torch.autocast(images.device.type, torch.bfloat16) if bfloat16 else nullcontext()


class Encoder(nn.Sequential):
    """Its output is never bfloat16, whose three digits are too few for distances and losses."""

    in_bfloat16 = False

    def forward(self, input: Tensor) -> Tensor:
        output = input
        with casting(input, self.in_bfloat16):
            for layer in self:
                output = layer(output)
        return output.to(input.dtype)


@dataclass(frozen=True)
class Backbone(ABC):
    """A recipe: each call makes new layers."""

    # True if `trunk` loads pretrained weights, which are then frozen as a timm encoder's are.
    # With None, building it twice shows whether it loads any.
    pretrained: ClassVar[bool | None] = None

    width: int
    image_size: int
    # Whether inputs are strips of three patches, a third as high as the image.
    strips: bool
    in_bfloat16: bool = False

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

    def joined(self, *layers: nn.Module) -> nn.Module:
        """The layers in a row, at this backbone's precision."""
        encoder = Encoder(*layers)
        encoder.in_bfloat16 = self.in_bfloat16
        return encoder

    def encoder(self) -> nn.Module:
        return self.joined(self.trunk(), self.vector_head())

    def map_encoder(self) -> nn.Module:
        """An encoder that ends in maps, for a method that compares them cell by cell."""
        return self.joined(self.trunk(), self.map_head())


def output_shape(encoder: nn.Module, input_size: tuple[int, int]) -> torch.Size:
    """Of one image. Call it on a new encoder: it leaves it in training mode."""
    shape: torch.Size = encoder.eval()(torch.zeros(1, 3, *input_size)).shape[1:]
    encoder.train()
    return shape


def follow_batch(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Keeps a batch norm's running statistics up, as it would itself."""
    if norm.track_running_stats:
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1


class _NarrowShortcut(nn.Conv2d):
    """A strided 1x1 convolution that skips the pixels itself.

    With fewer inputs than VECTOR_WIDTH, oneDNN's own crashes or gives wrong gradients
    (https://github.com/uxlfoundation/oneDNN/issues/6035).
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.conv2d(input[:, :, :: self.stride[0], :: self.stride[1]], self.weight)


def conv_norm(
    inputs: int,
    outputs: int,
    kernel: int = 3,
    stride: int = 1,
    dilation: int = 1,
    padded: bool = True,
) -> nn.Sequential:
    padding = dilation * (kernel // 2) if padded else 0
    narrow_shortcut = kernel == 1 and stride > 1 and inputs < VECTOR_WIDTH
    layer = _NarrowShortcut if narrow_shortcut else nn.Conv2d
    # Batch norm would cancel a bias.
    convolution = layer(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))
