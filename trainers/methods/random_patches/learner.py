"""FewXAT's own control: three patches placed uniformly at random."""

import zlib

import numpy as np
import torch
from torch import Tensor

from trainers.config.patches import PATCHES
from trainers.methods.patches import PatchLearner, last_corner
from trainers.methods.random_patches.config import RandomPatchesConfig


class RandomPatches(PatchLearner[RandomPatchesConfig]):
    def corners(self, images: Tensor) -> Tensor:
        places = last_corner(self.config.image_size) + 1
        if self.training:
            return torch.randint(places, (len(images), PATCHES, 2), device=images.device)
        # Seeded by the image, so that its patches do not depend on what else is in the batch.
        seeds = [(self.config.seed, zlib.crc32(each.tobytes())) for each in images.cpu().numpy()]
        drawn = [np.random.default_rng(seed).integers(places, size=(PATCHES, 2)) for seed in seeds]
        return torch.from_numpy(np.stack(drawn)).to(images.device)


LEARNER = RandomPatches
