"""Relation Network (Sung et al., 2018): a small network that compares a query with each class."""

import math

from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones import backbone
from trainers.backbones.base import conv_norm, output_shape
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner
from trainers.methods.losses import class_labels, cross_entropy
from trainers.methods.relationnet.config import RelationNetConfig

HIDDEN_UNITS = 8
# Two unpadded blocks would leave nothing of a smaller map.
LEAST_UNPADDED_SIDE = 10


class RelationNet(Learner[RelationNetConfig]):
    averages_support = True

    def __init__(self, config: RelationNetConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = backbone(config).map_encoder()
        channels, *sides = output_shape(self.encoder, config.input_size)
        padded = min(sides) < LEAST_UNPADDED_SIDE
        for _ in range(2):
            sides = [math.ceil(side / 2) if padded else (side - 2) // 2 for side in sides]
        self.join = nn.Conv2d(2 * channels, channels, 3, padding=int(padded), bias=False)
        self.relation = nn.Sequential(
            nn.BatchNorm2d(channels),
            nn.MaxPool2d(2, ceil_mode=padded),
            nn.ReLU(),
            conv_norm(channels, channels, padded=padded),
            nn.MaxPool2d(2, ceil_mode=padded),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(channels * math.prod(sides), HIDDEN_UNITS),
            nn.ReLU(),
            nn.Linear(HIDDEN_UNITS, 1),
        )

    def embed(self, views: Views) -> Embeddings:
        """Each image's share of the first relation convolution, channels last.

        That convolution of a class's mean map joined to a query's is the sum of these shares, so
        it runs twice for each image and not once for each pair.
        """
        maps = self.encoder(views.images)
        shares = (
            F.conv2d(maps, half, padding=self.join.padding).permute(0, 2, 3, 1)
            for half in self.join.weight.chunk(2, dim=1)
        )
        return Embeddings(*shares)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        """Before the sigmoid, which keeps their order."""
        pairs = support.mean(dim=2)[:, None] + queries[:, :, None]
        scores: Tensor = self.relation(pairs.flatten(0, 2).permute(0, 3, 1, 2))
        return scores.view(pairs.shape[:3])

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        logits, ways = self.episode_logits(episode), self.config.ways
        matches = F.one_hot(class_labels(ways, logits.shape[1], logits.device), ways)
        return cross_entropy(logits) | {"loss": (logits.sigmoid() - matches).square().mean()}


LEARNER = RelationNet
