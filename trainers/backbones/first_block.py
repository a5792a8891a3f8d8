"""Conv-4's first block on a CPU, where batch norm of its full-size maps is a quarter of a step.

The convolution is linear, so the batch statistics of its output follow from the mean and covariance
of the 27 numbers in a window of the images. Batch norm then folds into the weights, with the same
output and gradients, and never passes over the maps.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# So many windows fit in a core's own cache.
PIXELS_A_CHUNK = 10_000
# A whole batch's full-size maps, their gradients and oneDNN's copies would be a worker's peak.
IMAGES_A_CHUNK = 16


def _windows(images: Tensor, conv: nn.Conv2d) -> Tensor:
    """[27, n x rows x columns], in the order of the flattened weights."""
    side, padding = conv.kernel_size[0], int(conv.padding[0])
    padded = F.pad(images.contiguous(), [padding] * 4)
    windows = padded.unfold(2, side, 1).unfold(3, side, 1)
    return windows.permute(1, 4, 5, 0, 2, 3).flatten(3).flatten(0, 2)


def _batch_statistics(images: Tensor, conv: nn.Conv2d) -> tuple[Tensor, Tensor, int]:
    """Each output channel's mean and variance, and how many values they are over."""
    weights = conv.weight.flatten(1).double()
    size = weights.shape[1]
    sums, products, count = weights.new_zeros(size), weights.new_zeros(size, size), 0
    # Without their common colour, or the variance of a plain batch would be lost to rounding.
    colour = images[0].mean(dim=(1, 2)).repeat_interleave(size // conv.in_channels)
    for chunk in images.split(max(1, PIXELS_A_CHUNK // images[0, 0].numel())):
        windows = _windows(chunk, conv).sub_(colour[:, None])
        sums += windows.sum(dim=1)
        # MKL is three times as fast at a third of the rows as at all of them.
        products += torch.cat([rows @ windows.T for rows in windows.chunk(3)])
        count += windows.shape[1]
    mean = sums / count
    variance = (weights @ (products / count - mean.outer(mean)) * weights).sum(dim=1)
    return (weights @ (mean + colour)).to(images), variance.clamp(min=0).to(images), count


def _statistics(images: Tensor, conv: nn.Conv2d, norm: Any) -> tuple[Tensor, Tensor]:
    """Those that `norm` would use. Its running ones are kept up as it would keep them."""
    if norm.track_running_stats and not norm.training:
        return norm.running_mean, norm.running_var
    mean, variance, count = _batch_statistics(images, conv)
    if norm.track_running_stats:
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1
    return mean, variance


def _folded(images: Tensor, conv: nn.Conv2d, norm: Any, pool: nn.Module) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        mean, variance = _statistics(images, conv, norm)
    gain = norm.weight * (variance + norm.eps).rsqrt()
    weights, chunks = conv.weight * gain.view(-1, 1, 1, 1), images.split(IMAGES_A_CHUNK)
    maps = torch.cat([pool(F.conv2d(each, weights, padding=conv.padding)) for each in chunks])
    # Adding float32 to bfloat16 maps is many times slower than adding like to like.
    return maps.add_((norm.bias - mean * gain).view(-1, 1, 1).to(maps.dtype))


class FirstBlock(nn.Sequential):
    """Holds (convolution, batch norm), pooling and ReLU."""

    def forward(self, input: Tensor) -> Tensor:
        layers: Any = list(self)
        (conv, norm), pool, _ = layers
        # It pays only where the maps are larger than the windows.
        pays = input.is_cpu and conv.out_channels > conv.weight[0].numel()
        if pays and not input.requires_grad:
            return _folded(input, conv, norm, pool).relu_()
        return F.relu(pool(norm(conv(input))))
