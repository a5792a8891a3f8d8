"""Conv-4's first block on a CPU, where batch norm of its full-size maps is a quarter of a step.

The convolution is linear, so the batch statistics of its output follow from the mean and covariance
of the 27 numbers in a window of the images. Batch norm then folds into the weights, with the same
output and gradients, and never passes over the maps.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.base import follow_batch
from trainers.backbones.fused import blocks

# A whole batch's full-size maps, their gradients and oneDNN's copies would be a worker's peak.
IMAGES_A_CHUNK = 16


def _windows(rows: Tensor, side: int) -> Tensor:
    """[rows, 3, n, columns] to [rows of windows, 27, n x columns of windows].

    Only the shifts along a row are copied. Those down the image are views of the same numbers.
    """
    shifted = rows.unfold(3, side, 1).permute(0, 1, 4, 2, 3).flatten(3).flatten(1, 2)
    return shifted.unfold(0, side, 1).permute(0, 3, 1, 2).flatten(1, 2)


def _window_moments(images: Tensor, colour: Tensor, padding: int) -> tuple[Tensor, Tensor, int]:
    """As `blocks.window_moments`."""
    side, size, count = 3, 27, 0
    sums, products = images.new_zeros(size).double(), images.new_zeros(size, size).double()
    for chunk in images.split(IMAGES_A_CHUNK):
        rows = F.pad(chunk.permute(2, 1, 0, 3), [padding, padding, 0, 0, 0, 0, padding, padding])
        windows = _windows(rows := rows.contiguous().sub_(colour.view(-1, 1, 1)), side)
        sums += _windows(rows.sum(dim=2, keepdim=True), side).sum(dim=(0, 2))
        # MKL is faster at a third of a window than at all of it.
        products += torch.cat([(x @ windows.mT).sum(dim=0) for x in windows.chunk(side, dim=1)])
        count += windows[:, 0].numel()
    return sums, products, count


def _batch_statistics(images: Tensor, conv: nn.Conv2d, fused: bool) -> tuple[Tensor, Tensor, int]:
    """Each output channel's mean and variance, and how many values they are over."""
    side, padding = conv.kernel_size[0], int(conv.padding[0])
    # In a window's order: by row, colour and column.
    weights = conv.weight.transpose(1, 2).flatten(1).double()
    # Without their common colour, or the variance of a plain batch would be lost to rounding.
    colour = images[0].mean(dim=(1, 2))
    moments = blocks.window_moments if fused else _window_moments
    sums, products, count = moments(images, colour, padding)
    mean = sums / count
    variance = (weights @ (products / count - mean.outer(mean)) * weights).sum(dim=1)
    mean = mean + colour.repeat_interleave(side).repeat(side)
    return (weights @ mean).to(images), variance.clamp(min=0).to(images), count


def _statistics(images: Tensor, conv: nn.Conv2d, norm: Any, fused: bool) -> tuple[Tensor, Tensor]:
    """Those that `norm` would use. Its running ones are kept up as it would keep them."""
    if norm.track_running_stats and not norm.training:
        return norm.running_mean, norm.running_var
    mean, variance, count = _batch_statistics(images, conv, fused)
    follow_batch(norm, mean, variance, count)
    return mean, variance


def _folded(images: Tensor, conv: nn.Conv2d, norm: Any, fused: bool) -> tuple[Tensor, Tensor]:
    """The weights and bias of one convolution that does the work of both."""
    with torch.autocast("cpu", enabled=False):
        mean, variance = _statistics(images, conv, norm, fused)
    gain = norm.weight * (variance + norm.eps).rsqrt()
    return conv.weight * gain.view(-1, 1, 1, 1), norm.bias - mean * gain


class FirstBlock(nn.Sequential):
    """Holds (convolution, batch norm), pooling and ReLU."""

    fused = False

    def forward(self, input: Tensor) -> Tensor:
        layers: Any = list(self)
        (conv, norm), pool, _ = layers
        # It pays only where the maps are larger than the windows.
        pays = input.is_cpu and conv.out_channels > conv.weight[0].numel()
        if input.requires_grad or not pays:
            return F.relu(pool(norm(conv(input))))
        fused = self.fused and blocks.applies(input, conv)
        weights, bias = _folded(input, conv, norm, fused)
        part_windows = pool.ceil_mode and any(side % 2 for side in input.shape[2:])
        if fused and not part_windows:
            return blocks.first_block(input, weights, bias, conv.padding[0])
        chunks = input.split(IMAGES_A_CHUNK)
        maps = torch.cat([pool(F.conv2d(each, weights, padding=conv.padding)) for each in chunks])
        # Adding float32 to bfloat16 maps is many times slower than adding like to like.
        return maps.add_(bias.view(-1, 1, 1).to(maps.dtype)).relu_()
