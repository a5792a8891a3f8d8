"""DeepBDC's pretraining: a linear head classifies the base classes from the BDC matrix."""

import math
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones import backbone
from trainers.backbones.base import conv_norm, output_shape
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner
from trainers.methods.deepbdc_pretraining.config import BDCConfig, DeepBDCPretrainingConfig

Options = TypeVar("Options", bound=BDCConfig)
# Its authors pretrain the matrix's scale at 1e-3, and the rest at 5e-2.
SCALE_RATE_FACTOR = 0.02


def bdc_matrices(channels: Tensor, scale: Tensor) -> Tensor:
    """[n, channels, cells] to their distances, centred by row and by column."""
    products = channels @ channels.mT
    lengths = channels.square().sum(dim=-1)
    squared = (lengths[:, :, None] + lengths[:, None] - 2 * products).clamp(min=0)
    distances = (scale * squared + 1e-5).sqrt()
    means = distances.mean(dim=-1)
    return distances - means[:, :, None] - means[:, None] + means.mean(dim=-1)[:, None, None]


class BDCLearner(Learner[Options]):
    """It describes an image by the upper triangle of its BDC matrix."""

    upper: Tensor

    def __init__(self, config: Options, part_count: int) -> None:
        super().__init__(config, part_count)
        layers = backbone(config)
        self.encoder = layers.joined(layers.trunk(), layers.map_head())
        channels, rows, columns = output_shape(self.encoder, config.input_size)
        side = config.bdc_channels or channels
        narrowing = [] if side == channels else [conv_norm(channels, side, 1), nn.ReLU()]
        self.narrow = nn.Sequential(*narrowing)
        self.log_scale = nn.Parameter(torch.tensor(-math.log(2 * rows * columns)))
        self.register_buffer("upper", torch.triu_indices(side, side), persistent=False)

    def embed(self, views: Views) -> Embeddings:
        channels = self.narrow(self.encoder(views.images)).flatten(2)
        features = bdc_matrices(channels, self.log_scale.exp())[:, self.upper[0], self.upper[1]]
        return Embeddings(features, features)


class DeepBDCPretraining(BDCLearner[DeepBDCPretrainingConfig]):
    def add_classes(self, count: int) -> None:
        self.head = nn.Linear(self.upper.shape[1], count)
        nn.init.zeros_(self.head.bias)

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return {self.log_scale: SCALE_RATE_FACTOR}

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        views = episode.views
        features = F.dropout(self.embed(views).as_query, self.config.bdc_dropout, self.training)
        return self.label_losses(self.head(features[None]), views.labels)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        """By inner products, as the whole method does at the one shot of this stage."""
        return queries @ support.mean(dim=2).mT


LEARNER = DeepBDCPretraining
