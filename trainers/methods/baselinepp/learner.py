"""Baseline++ (Chen et al., 2019): classify base classes, then fit a new head to each episode."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.device.transfer import send
from trainers.methods.base import EncoderLearner, Episode
from trainers.methods.baselinepp.config import BaselinePPConfig
from trainers.methods.losses import class_labels

PASSES = 100
BATCH_SIZE = 4
SGD: dict[str, dict[str, Any]] = {
    "authors": {"momentum": 0.9, "dampening": 0.9, "weight_decay": 0.001},
    "plain": {"momentum": 0.9},
}


class CosineHeads(nn.Module):
    """A head for each episode. Weight-normalised: a class learns a direction and a length."""

    def __init__(self, weights: Tensor, scale: float) -> None:
        """`weights` is [episodes, classes, features]."""
        super().__init__()
        self.scale = scale
        self.directions = nn.Parameter(weights.clone())
        self.lengths = nn.Parameter(weights.norm(dim=-1))

    def forward(self, features: Tensor) -> Tensor:
        """[episodes, n, features] to [episodes, n, classes]."""
        gain = self.scale * self.lengths / self.directions.norm(dim=-1)
        logits: Tensor = F.normalize(features, dim=-1) @ self.directions.mT * gain[:, None]
        return logits


def initial_weights(classes: int, features: int, generator: torch.Generator | None) -> Tensor:
    """As a linear layer's."""
    bound = features**-0.5
    return torch.empty(1, classes, features).uniform_(-bound, bound, generator=generator)


class BaselinePP(EncoderLearner[BaselinePPConfig]):
    def add_classes(self, count: int) -> None:
        weights = initial_weights(count, self.feature_count, None)
        self.head = CosineHeads(weights, self.config.cosine_scale)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        views = episode.views
        return self.label_losses(self.head(self.encoder(views.images)[None]), views.labels)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        episodes, ways, shots, features = support.shape
        images = support.detach().flatten(1, 2)
        labels = class_labels(ways, ways * shots, support.device).expand(episodes, -1)
        # One start and order for all, so that an episode does not depend on those beside it.
        generator = torch.Generator().manual_seed(self.config.seed)
        weights = send(initial_weights(ways, features, generator), support.device)
        heads = CosineHeads(weights.repeat(episodes, 1, 1), self.config.cosine_scale)
        optimiser = torch.optim.SGD(
            heads.parameters(), self.config.head_lr, **SGD[self.config.head_sgd]
        )
        orders = send(
            torch.rand(PASSES, ways * shots, generator=generator).argsort(), support.device
        )
        with torch.enable_grad():
            for batch in (batch for order in orders for batch in order.split(BATCH_SIZE)):
                optimiser.zero_grad()
                losses = F.cross_entropy(
                    heads(images[:, batch]).mT, labels[:, batch], reduction="none"
                )
                losses.mean(dim=1).sum().backward()
                optimiser.step()
        logits: Tensor = heads(queries)
        return logits


LEARNER = BaselinePP
