"""Meta DeepBDC (Xie et al., 2022): prototypes of the Brownian distance covariance of channels."""

import math

import torch
from torch import Tensor, nn

from trainers.backbones.base import Backbone, conv_norm, output_shape
from trainers.methods.base_classifier.learner import OnBaseClassifier
from trainers.methods.deepbdc.config import DeepBDCConfig
from trainers.methods.prototypes import squared_distances


def bdc_matrices(channels: Tensor, scale: Tensor) -> Tensor:
    """[n, channels, cells] to their distances, centred by row and by column."""
    products = channels @ channels.mT
    lengths = channels.square().sum(dim=-1)
    squared = (lengths[:, :, None] + lengths[:, None] - 2 * products).clamp(min=0)
    distances = (scale * squared + 1e-5).sqrt()
    means = distances.mean(dim=-1)
    return distances - means[:, :, None] - means[:, None] + means.mean(dim=-1)[:, None, None]


class DeepBDC(OnBaseClassifier[DeepBDCConfig]):
    upper: Tensor

    def __init__(self, config: DeepBDCConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        channels, rows, columns = output_shape(self.encoder, config.image_size)
        side = config.bdc_channels or channels
        narrowing = [] if side == channels else [conv_norm(channels, side, 1), nn.ReLU()]
        self.narrow = nn.Sequential(*narrowing)
        self.log_scale = nn.Parameter(torch.tensor(-math.log(2 * rows * columns)))
        self.register_buffer("upper", torch.triu_indices(side, side), persistent=False)

    def make_encoder(self, layers: Backbone) -> nn.Module:
        return layers.joined(layers.trunk(), layers.map_head())

    def features(self, images: Tensor) -> Tensor:
        channels = self.narrow(self.encoder(images)).flatten(2)
        return bdc_matrices(channels, self.log_scale.exp())[:, self.upper[0], self.upper[1]]

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        prototypes = support.mean(dim=2)
        # The paper's choice for each, which a test at other shots must not change.
        if self.config.shots == 1:
            return self.config.sharpness * queries @ prototypes.mT
        return -self.config.sharpness * squared_distances(queries, prototypes)


LEARNER = DeepBDC
