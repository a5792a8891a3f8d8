"""A method and a backbone of one's own. Copy this folder into your repository to start."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.conv4 import Conv4
from trainers.config import DistanceFreeConfig
from trainers.methods.base import EncoderLearner
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class CosineConfig(DistanceFreeConfig):
    method = "cosine_prototypes"
    revision = 1

    sharpness: float = option(10.0, "multiplies cosines", above=0)


class CosinePrototypes(EncoderLearner[CosineConfig]):
    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        """[episodes, ways, shots, features] and [episodes, n, features] to [episodes, n, ways]."""
        prototypes = F.normalize(support.mean(dim=2), dim=-1)
        return self.config.sharpness * F.normalize(queries, dim=-1) @ prototypes.mT


class PooledConv4(Conv4):
    def vector_head(self) -> nn.Module:
        return nn.Sequential(self.map_head(), nn.AdaptiveAvgPool2d(1), nn.Flatten())


METHODS = {CosineConfig: CosinePrototypes}
BACKBONES = {"pooled_conv4": PooledConv4}
