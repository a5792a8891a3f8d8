"""A control that the paper lacks: three fixed patches, packed around the centre."""

from torch import Tensor

from trainers.methods.centre_patches.config import CentrePatchesConfig
from trainers.methods.patches import PatchLearner, last_corner, patch_side
from trainers.transfer import constant


def centre_corners(images: Tensor, spread: float = 1) -> Tensor:
    side, middle = patch_side(images.shape[-1]), last_corner(images.shape[-1]) // 2
    apart = round(spread * side)
    near = middle - apart // 2
    far = near + apart
    # Of the simple layouts, this one covers the most parts of CUB's base classes.
    two_above_one = (near, near), (far, near), (middle, far)
    return constant(two_above_one, images.device).expand(len(images), -1, -1)


class CentrePatches(PatchLearner[CentrePatchesConfig]):
    def corners(self, images: Tensor) -> Tensor:
        return centre_corners(images, self.config.spread)


LEARNER = CentrePatches
