"""Three square patches, each a third of the image's side, joined into a strip."""

from abc import abstractmethod

import torch
from torch import Tensor

from trainers.backbones import backbone
from trainers.config.patches import PATCHES, patch_side
from trainers.data.views import Views
from trainers.device.transfer import constant
from trainers.methods.base import Options
from trainers.methods.prototypes import PrototypeLearner


def last_corner(image_size: int) -> int:
    """The largest coordinate of a patch's top left corner."""
    return image_size - patch_side(image_size)


def centre_corners(images: Tensor, spread: float = 1, side: int | None = None) -> Tensor:
    side = side or patch_side(images.shape[-1])
    middle = (images.shape[-1] - side) // 2
    apart = round(spread * side)
    near = middle - apart // 2
    far = near + apart
    # Of the simple layouts, this one covers the most parts of CUB's base classes.
    two_above_one = (near, near), (far, near), (middle, far)
    return constant(two_above_one, images.device).expand(len(images), -1, -1)


def cut_strips(images: Tensor, corners: Tensor) -> Tensor:
    """[n, 3, size, size] cut at [..., n, patches, 2] (x, y) to [... x n, 3, side, 3 x side]."""
    side, device = patch_side(images.shape[-1]), images.device
    # Taking a patch's row at a time is several times as fast as taking single pixels.
    runs = images.permute(0, 2, 3, 1).unfold(2, side, 1).transpose(-1, -2)
    image = torch.arange(len(images), device=device).view(-1, 1, 1)
    rows = corners[..., None, :, 1] + torch.arange(side, device=device).view(-1, 1)
    pixels = runs[image, rows, corners[..., None, :, 0]]  # [..., row, patch, column, 3]
    return pixels.reshape(-1, side, PATCHES * side, 3).permute(0, 3, 1, 2)


class PatchLearner(PrototypeLearner[Options]):
    """Prototypes of strips. The patch methods differ only in where they cut."""

    def __init__(self, config: Options, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = backbone(config, strips=True).encoder()

    @abstractmethod
    def corners(self, images: Tensor) -> Tensor:
        """[n, patches, 2] x and y of each patch's top left corner, in pixels."""

    def paths(self, images: Tensor) -> Tensor:
        """[n, stops, patches, 2]: the corners from where they start to where they end."""
        return self.corners(images)[:, None]

    def features(self, views: Views) -> Tensor:
        features: Tensor = self.encoder(cut_strips(views.images, self.corners(views.images)))
        return features

    def embed_in_place(self, views: Views, intact: Views) -> Tensor:
        features: Tensor = self.encoder(cut_strips(views.images, self.corners(intact.images)))
        return features
