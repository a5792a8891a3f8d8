"""The contrastive module: views of a strip, and the SupCon loss (Khosla et al., 2020)."""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.config.patches import PATCHES
from trainers.data.views import rotations, warp
from trainers.device.transfer import constant

ORDERS = tuple(itertools.permutations(range(PATCHES)))
MAX_ROTATION = math.radians(45)


def other_views(strips: Tensor, count: int) -> Tensor:
    """`count` different views of each of n strips, as [count x n, ...].

    Of the 12 views (6 orders, each also with its patches rotated), the strip itself is never drawn.
    """
    device, side = strips.device, strips.shape[2]
    views = 1 + torch.rand(2 * len(ORDERS) - 1, len(strips), device=device).argsort(dim=0)[:count]
    orders = constant(ORDERS, device)[views % len(ORDERS)]
    patches = strips.unflatten(3, (PATCHES, side)).permute(0, 3, 1, 2, 4)
    patches = patches[torch.arange(len(strips), device=device)[:, None], orders].flatten(0, 2)
    angles = (2 * torch.rand(views.shape, device=device) - 1) * MAX_ROTATION
    angles = (angles * (views >= len(ORDERS))).flatten().repeat_interleave(PATCHES)
    patches = warp(patches, rotations(angles), patches.new_zeros(len(patches), 2), side, side)
    joined: Tensor = patches.unflatten(0, (-1, PATCHES)).permute(0, 2, 3, 1, 4).flatten(3)
    return joined.contiguous(memory_format=torch.channels_last)


def supcon_loss(projections: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Equation 9 on [n, features], as a mean over anchors so that beta suits any episode size."""
    unit = F.normalize(projections, dim=-1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    log_probs = (unit @ unit.T / temperature).masked_fill(itself, -math.inf).log_softmax(dim=-1)
    positive = (labels[:, None] == labels) & ~itself
    return -(log_probs.masked_fill(~positive, 0).sum(dim=-1) / positive.sum(dim=-1)).mean()
