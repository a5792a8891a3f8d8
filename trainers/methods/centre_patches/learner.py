"""A control that the paper lacks: three fixed patches, packed around the centre."""

from torch import Tensor

from trainers.methods.centre_patches.config import CentrePatchesConfig
from trainers.methods.patches import PatchLearner, last_corner, patch_side
from trainers.transfer import constant


class CentrePatches(PatchLearner[CentrePatchesConfig]):
    def corners(self, images: Tensor) -> Tensor:
        side = patch_side(self.config.image_size)
        middle = last_corner(self.config.image_size) // 2
        near = middle - side // 2
        far = near + side
        # Of the simple layouts, this one covers the most parts of CUB's base classes.
        two_above_one = (near, near), (far, near), (middle, far)
        return constant(two_above_one, images.device).expand(len(images), -1, -1)


LEARNER = CentrePatches
