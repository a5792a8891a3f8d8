"""FRN (Wertheimer, Tang and Hariharan, 2021): the class whose cells best rebuild a query's."""

import torch
from torch import Tensor, nn

from trainers.backbones.base import Backbone
from trainers.methods.base_classifier.learner import OnBaseClassifier
from trainers.methods.frn.config import FRNConfig


class FRN(OnBaseClassifier[FRNConfig]):
    def __init__(self, config: FRNConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        # Of the ridge's penalty, the reconstruction's gain and the logits' scale.
        self.logarithms = nn.Parameter(torch.zeros(3))

    def make_encoder(self, layers: Backbone) -> nn.Module:
        return layers.joined(layers.trunk(), layers.map_head(), nn.MaxPool2d(2))

    def features(self, images: Tensor) -> Tensor:
        """[n, cells, channels], each cell of about unit length."""
        cells: Tensor = self.encoder(images).flatten(2).mT / self.feature_count**0.5
        return cells

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        penalty, gain, scale = self.logarithms.exp()
        pool, channels = support.flatten(2, 3), self.feature_count
        identity = torch.eye(channels, device=pool.device)
        gram = pool.mT @ pool
        ridge = gram + (penalty * pool.shape[2] / channels + 1e-6) * identity
        # [episodes, ways, channels, channels]: from a cell to what its reconstruction misses.
        missed = identity - gain * torch.linalg.solve_ex(ridge, gram).result
        errors = (queries.flatten(1, 2)[:, None] @ missed).square().sum(dim=-1)
        by_query = errors.unflatten(2, queries.shape[1:3]).mean(dim=-1).mT
        logits: Tensor = -self.config.sharpness * scale * by_query
        return logits


LEARNER = FRN
