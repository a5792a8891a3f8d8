"""The kernels as differentiable functions, of channels-last maps [n, 64, rows, columns]."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from trainers.backbones.base import follow_batch
from trainers.backbones.fused.library import call, shape_of
from trainers.config.encoder import FUSED_WIDTH

# Lavin and Gray's G, which takes a line of three weights to the six points of a tile.
TO_POINTS = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
TAPS_TO_POINTS = torch.kron(TO_POINTS, TO_POINTS) / 24**2


def applies(maps: Tensor, conv: nn.Conv2d) -> bool:
    """To training alone, so that every score comes from PyTorch's own operations."""
    # The kernels check no size, so a wrong one is left for PyTorch to refuse.
    fits = conv.weight.shape == (FUSED_WIDTH, maps.shape[1], 3, 3)
    return conv.training and fits and maps.is_cpu and maps.dtype == torch.float32


def _cells(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).contiguous()


def _maps(cells: Tensor) -> Tensor:
    return cells.permute(0, 3, 1, 2)


def _convolve(cells: Tensor, weight: Tensor) -> Tensor:
    points = TAPS_TO_POINTS @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    call("convolve", shape_of(cells), cells, points, out := torch.empty_like(cells))
    return out


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cells: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(cells, weight)
        return _convolve(cells, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        cells, weight = ctx.saved_tensors
        points = cells.new_zeros(len(TAPS_TO_POINTS), weight[..., 0, 0].numel())
        call("convolve_backward", shape_of(cells), cells, gradient, points)
        of_weight = (TAPS_TO_POINTS.T @ points).view(weight.shape[::-1]).permute(3, 2, 0, 1)
        return _convolve(gradient, weight.flip(2, 3).transpose(0, 1)), of_weight


class _NormPoolReLU(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, cells: Tensor, weight: Tensor, bias: Tensor, norm: Any, pool: Any
    ) -> Tensor:
        (images, *sides, channels), shape = cells.shape, shape_of(cells)
        count, sums = cells[..., 0].numel(), cells.new_empty(images, 2, channels)
        # About one image's mean, or the variance of a plain batch would be lost to rounding.
        centre = cells[0].mean(dim=(0, 1))
        call("moments", shape, cells, centre, sums)
        offset, square = sums.double().sum(dim=0) / count
        mean, variance = centre + offset.float(), (square - offset.square()).clamp(min=0).float()
        follow_batch(norm, mean, variance, count)

        scale = (variance + norm.eps).rsqrt()
        side, spare = (2, int(pool.ceil_mode)) if pool else (1, 0)
        out = cells.new_empty(images, *((each + spare) // side for each in sides), channels)
        gain, chosen = weight * scale, torch.empty_like(out, dtype=torch.int8)
        ctx.windows = shape, shape_of(out), side
        call("pool", *ctx.windows, cells, gain, bias - mean * gain, out, chosen)
        ctx.save_for_backward(cells, chosen, mean, scale, gain)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (cells, chosen, mean, scale, gain), gradient = ctx.saved_tensors, gradient.contiguous()
        count, sums = cells[..., 0].numel(), cells.new_zeros(len(cells), 2, len(mean))
        call("pool_sums", *ctx.windows, cells, mean, gradient, chosen, sums)
        of_bias, centred = sums.sum(dim=0)
        slope = -gain * scale.square() * centred / count
        offset = -gain * of_bias / count - slope * mean
        out = torch.empty_like(cells)
        call("pool_backward", *ctx.windows, cells, slope, offset, gain, gradient, chosen, out)
        return out, centred * scale, of_bias, None, None


class _FirstBlock(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, taps: Tensor) -> Tensor:
        images, *sides, _ = padded.shape
        out = padded.new_empty(images, *(each // 2 - 1 for each in sides), taps.shape[1])
        chosen = torch.empty_like(out, dtype=torch.int8)
        call("first_block", shape_of(padded), shape_of(out), padded, taps, out, chosen)
        ctx.save_for_backward(padded, taps, chosen)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        (padded, taps, chosen), gradient = ctx.saved_tensors, gradient.contiguous()
        by_image = taps.new_zeros(len(padded), *taps.shape)
        shapes = shape_of(padded), shape_of(gradient)
        call("first_block_backward", *shapes, padded, gradient, chosen, by_image)
        return None, by_image.sum(dim=0)


def first_block(images: Tensor, weight: Tensor, bias: Tensor, padding: int) -> Tensor:
    """Convolution, pooling of whole windows, and ReLU. The images get no gradient."""
    padded = F.pad(_cells(images), [0, 0, *[padding] * 4])
    taps = torch.cat([weight.permute(2, 3, 1, 0).flatten(0, 2), bias[None]])
    return _maps(_FirstBlock.apply(padded, taps))


def window_moments(images: Tensor, colour: Tensor, padding: int) -> tuple[Tensor, Tensor, int]:
    """The sums [27] and products [27, 27] of the windows less `colour`, and their count."""
    # One more image, for the kernel to read past the last.
    padded = F.pad(_cells(images), [0, 0, *[padding] * 4, 0, 1]).sub_(colour)[:-1]
    count, rows, columns, _ = padded.shape
    lines = padded.new_zeros(rows, 3, 9, 16, dtype=torch.double)
    call("line_products", shape_of(padded), padded, lines)
    # By a window's row: [3, rows below it, 9, 9], each line by colour and column.
    by_row = lines[..., :9].unfold(0, rows - 2, 1).sum(dim=-1).view(3, 3, 3, 3, 3, 3)
    by_row = by_row.permute(0, 1, 3, 2, 5, 4).reshape(3, 3, 9, 9)
    pairs = [
        torch.cat([by_row[i, j - i] if i <= j else by_row[j, i - j].T for j in range(3)], dim=1)
        for i in range(3)
    ]
    sums = padded.sum(dim=0).double().unfold(0, 3, 1).unfold(1, 3, 1).sum(dim=(0, 1))
    return sums.transpose(0, 1).flatten(), torch.cat(pairs), count * (rows - 2) * (columns - 2)


class FusedBlock(nn.Sequential):
    """Holds (convolution, batch norm), pooling if there is any, and ReLU."""

    def forward(self, input: Tensor) -> Tensor:
        layers: Any = list(self)
        (conv, norm), *pool, _ = layers
        if not applies(input, conv):
            plainly: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
            return plainly
        cells = _Convolution.apply(_cells(input), conv.weight)
        return _maps(_NormPoolReLU.apply(cells, norm.weight, norm.bias, norm, *pool or [None]))
