"""FRN (Wertheimer, Tang and Hariharan, 2021): the class whose cells best rebuild a query's."""

from typing import Any

import torch
from torch import Tensor, nn

from trainers.backbones.base import Backbone
from trainers.methods.base import Episode, Learner
from trainers.methods.base_classifier.learner import OnBaseClassifier
from trainers.methods.frn.config import FRNConfig
from trainers.methods.frn_pretraining.learner import cell_encoder, cells_of, reconstruction_errors
from trainers.methods.losses import split_episodes


def overlap(pools: Tensor) -> Tensor:
    """Squared products of different classes' cells, [ways, cells, channels], summed over pairs.

    All the cells together are first scaled to unit length, as in its authors' code.
    """
    grams = pools.mT @ pools / pools.square().sum().clamp(min=1e-12)
    return (grams.sum(dim=0).square().sum() - grams.square().sum()) / 2


class FRN(OnBaseClassifier[FRNConfig]):
    def __init__(self, config: FRNConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        # Of the ridge's penalty, the reconstruction's gain and the logits' scale.
        self.logarithms = nn.Parameter(torch.zeros(3))

    def make_encoder(self, layers: Backbone) -> nn.Module:
        return cell_encoder(layers)

    def inherit(self, first_stage: Learner[Any]) -> None:
        super().inherit(first_stage)
        self.logarithms.data[-1] = first_stage.get_parameter("log_scale").data

    def features(self, images: Tensor) -> Tensor:
        return cells_of(self.encoder(images), self.config)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        penalty, gain, scale = self.logarithms.exp()
        errors = reconstruction_errors(support.flatten(2, 3), queries, penalty, gain)
        logits: Tensor = -self.config.sharpness * scale * errors
        return logits

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        support, queries = split_episodes(self.features(episode.views.images)[None], self.config)
        terms = self.label_losses(self.score(support, queries))
        shared = overlap(support[0].flatten(1, 2))
        total = terms["loss"] + self.config.orthogonality_weight * shared
        return terms | {"loss": total, "orthogonality_loss": shared}


LEARNER = FRN
