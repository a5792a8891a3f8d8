"""Training and test views of a batch, made on its device, with the parts carried along."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.config import Config
from trainers.data.catalog import Split
from trainers.data.preprocessing import MEAN, STD
from trainers.device.transfer import constant

LUMA = (0.299, 0.587, 0.114)
MAX_ASPECT = 4 / 3

Colour = tuple[float, ...]


@dataclass(frozen=True)
class Views:
    images: Tensor  # [n, 3, side, side], normalised
    parts: Tensor  # [n, parts, 2] x and y from 0 to 1, zero where not visible
    visible: Tensor  # [n, parts]
    # [n] class numbers, in a training batch that is not an episode.
    labels: Tensor | None = None
    # [n] whether anyone marked its parts, in test views of data that is only partly marked.
    marked: Tensor | None = None


class Fetched(NamedTuple):
    """Images as they are cached, on the device. All that is done to them later needs no host."""

    pixels: Tensor  # [n, side, side, 3] bytes
    parts: Tensor
    labels: Tensor | None = None
    marked: Tensor | None = None

    def to(self, device: torch.device) -> "Fetched":
        moved: list[Any] = [None if each is None else each.to(device) for each in self]
        return Fetched(*moved)


def _channels(values: Colour, like: Tensor) -> Tensor:
    return constant(values, like.device).view(1, 3, 1, 1)


def _finish(images: Tensor, parts: Tensor, mean: Colour = MEAN, std: Colour = STD) -> Views:
    images = (images - _channels(mean, images)) / _channels(std, images)
    # NaN compares false, so hidden parts and parts outside the view end up alike.
    visible = ((parts >= 0) & (parts <= 1)).all(dim=-1)
    parts = torch.where(visible[..., None], parts, 0)
    return Views(images.contiguous(memory_format=torch.channels_last), parts, visible)


def _uniform(low: float, high: float, *shape: int, device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def rotations(angles: Tensor) -> Tensor:
    """[n] radians to [n, 2, 2] matrices."""
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], dim=-1).view(-1, 2, 2)


def warp(images: Tensor, linear: Tensor, shift: Tensor, height: int, width: int) -> Tensor:
    """Output point p, from -1 to 1 on each axis, shows the input at `linear @ p + shift`."""
    theta = torch.cat([linear, shift[..., None]], dim=-1)
    grid = F.affine_grid(theta, [len(images), 3, height, width], align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)


def _jitter(images: Tensor, strength: float) -> Tensor:
    factors = _uniform(1 - strength, 1 + strength, 3, len(images), 1, 1, 1, device=images.device)
    brightness, contrast, saturation = factors
    images = (images * brightness).clamp_(0, 1)
    grey = (images * _channels(LUMA, images)).sum(dim=1, keepdim=True)
    images = torch.lerp(grey, images, saturation)
    return torch.lerp(grey.mean(dim=(2, 3), keepdim=True), images, contrast).clamp_(0, 1)


def centre_views(
    pixels: Tensor, parts: Tensor, size: int, mean: Colour = MEAN, std: Colour = STD
) -> Views:
    """The test view of [n, side, side, 3] bytes."""
    side = pixels.shape[1]
    start = (side - size) // 2
    crop = pixels[:, start : start + size, start : start + size]
    return _finish(crop.permute(0, 3, 1, 2) / 255, (parts * side - start) / size, mean, std)


def augmented_views(pixels: Tensor, parts: Tensor, mirrored: list[int], config: Config) -> Views:
    """A random crop, rotation, flip and colour jitter of each of [n, side, side, 3] bytes."""
    count, device = len(pixels), pixels.device
    area = _uniform(config.min_crop, 1, count, device=device)
    aspect = _uniform(-math.log(MAX_ASPECT), math.log(MAX_ASPECT), count, device=device).exp()
    extent = torch.stack([area * aspect, area / aspect], dim=-1).sqrt().clamp(max=1)
    shift = _uniform(-1, 1, count, 2, device=device) * (1 - extent)
    flipped = torch.rand(count, device=device) < 0.5
    extent[:, 0] *= 1 - 2 * flipped.float()
    turn = rotations(_uniform(-1, 1, count, device=device) * math.radians(config.rotation))

    size = config.image_size
    images = warp(pixels.permute(0, 3, 1, 2) / 255, extent[..., None] * turn, shift, size, size)
    # The inverse of that map: a row vector times a rotation undoes the rotation.
    moved = ((parts * 2 - 1 - shift[:, None]) / extent[:, None]) @ turn
    if mirrored:
        twins = moved[:, constant(tuple(mirrored), device)]
        moved = torch.where(flipped[:, None, None], twins, moved)
    return _finish(_jitter(images, config.jitter), (moved + 1) / 2)


def prepared(fetched: Fetched, split: Split, mirrored: list[int], config: Config) -> Views:
    """What a method trains on. Only base images are augmented."""
    pixels, parts, labels, marked = fetched
    if split == "base" and config.augments:
        return replace(augmented_views(pixels, parts, mirrored, config), labels=labels)
    return replace(centre_views(pixels, parts, config.image_size), labels=labels, marked=marked)
