"""FRN's pretraining: each base class has learnt cells, from which its images are rebuilt."""

import math

import torch
from torch import Tensor, nn

from trainers.backbones import backbone
from trainers.backbones.base import Backbone, output_shape
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner
from trainers.methods.frn_pretraining.config import FRNPretrainingConfig, ReconstructionConfig


def cell_encoder(layers: Backbone) -> nn.Module:
    return layers.joined(
        layers.trunk(), layers.map_head(), nn.MaxPool2d(2, ceil_mode=layers.strips)
    )


def cells_of(maps: Tensor, config: ReconstructionConfig) -> Tensor:
    """[n, channels, rows, columns] to [n, cells, channels]."""
    cells = maps.flatten(2).mT
    return cells / math.sqrt(maps.shape[1]) if config.shrinks_cells else cells


def reconstruction_errors(
    pools: Tensor, queries: Tensor, penalty: Tensor | float = 1.0, gain: Tensor | float = 1.0
) -> Tensor:
    """[episodes, n, ways]: how badly ridge regression on each pool of cells rebuilds each query.

    `pools` is [episodes, ways, cells, channels], and `queries` [episodes, n, cells, channels].
    """
    size, channels = pools.shape[2:]
    identity = torch.eye(channels, device=pools.device)
    gram = pools.mT @ pools
    ridge = gram + (penalty * size / channels + 1e-6) * identity
    # [episodes, ways, channels, channels]: from a cell to what its reconstruction misses.
    missed = identity - gain * torch.linalg.solve_ex(ridge, gram).result
    errors: Tensor = (queries.flatten(1, 2)[:, None] @ missed).square().sum(dim=-1)
    by_query: Tensor = errors.unflatten(2, queries.shape[1:3]).mean(dim=-1).mT
    return by_query


class FRNPretraining(Learner[FRNPretrainingConfig]):
    def __init__(self, config: FRNPretrainingConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = cell_encoder(backbone(config))
        self.map_shape = output_shape(self.encoder, config.input_size)
        self.log_scale = nn.Parameter(torch.zeros(()))

    def add_classes(self, count: int) -> None:
        channels, rows, columns = self.map_shape
        self.class_cells = nn.Parameter(torch.randn(1, count, rows * columns, channels))

    def embed(self, views: Views) -> Embeddings:
        cells = cells_of(self.encoder(views.images), self.config)
        return Embeddings(cells, cells)

    def _logits(self, pools: Tensor, queries: Tensor) -> Tensor:
        return -self.config.sharpness * self.log_scale.exp() * reconstruction_errors(pools, queries)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        logits = self._logits(self.class_cells, self.embed(episode.views).as_query[None])
        return self.label_losses(logits, episode.views.labels)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return self._logits(support.flatten(2, 3), queries)


LEARNER = FRNPretraining
