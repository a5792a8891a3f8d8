"""FewXAT's promise with no training: the three patches that the encoder attends to, alone."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.backbones.tokens import Tokens
from trainers.config.patches import PATCHES
from trainers.data.views import Views
from trainers.methods.frozen import FrozenLearner, regions, summary
from trainers.methods.sealed_patches.config import SealedPatchesConfig

# Of the photo's area, for all three.
MOST_SHARE = 0.3


def choose_corners(attention: Tensor, side: int) -> Tensor:
    """[n, patches, 2]: in turn, the most attended window that overlaps no earlier one."""
    sums, chosen = F.avg_pool2d(attention[:, None], side, stride=1).flatten(1), []
    axis = torch.arange(attention.shape[-1] - side + 1, device=attention.device)
    corners = torch.cartesian_prod(axis, axis).flip(-1)
    for _ in range(PATCHES):
        chosen.append(corners[sums.argmax(dim=1)])
        overlapping = ((corners - chosen[-1][:, None]).abs() < side).all(dim=-1)
        sums = sums.masked_fill(overlapping, -torch.inf)
    return torch.stack(chosen, dim=1)


class SealedPatches(FrozenLearner[SealedPatchesConfig]):
    """The summary of the three patches together decides. Each of them follows, for the picture."""

    def __init__(self, config: SealedPatchesConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.tokens = Tokens(self.trunk, config.in_bfloat16)
        self.window = int(self.tokens.grid * math.sqrt(MOST_SHARE / PATCHES))
        self.side = self.window / self.tokens.grid

    def _corners(self, images: Tensor) -> Tensor:
        return choose_corners(self.tokens.look(images).attention, self.window)

    def encode(self, images: Tensor) -> Tensor:
        return self.encode_at(images, self._corners(images))

    def embed_in_place(self, views: Views, intact: Views) -> Tensor:
        return self.encode_at(views.images, self._corners(intact.images))

    def encode_at(self, images: Tensor, corners: Tensor) -> Tensor:
        windows = self.tokens.window(corners, self.window)
        together, tokens = self.tokens.sealed(images, windows.flatten(1)[:, None])
        each = tokens[:, 0].unflatten(1, (PATCHES, -1)).mean(dim=2)
        centres = (corners + self.window / 2) / self.tokens.grid
        return torch.cat([summary(together[:, 0], tokens[:, 0]), regions(each, centres)], dim=1)


LEARNER = SealedPatches
