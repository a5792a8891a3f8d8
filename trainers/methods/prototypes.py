"""The prototypical classifier (Snell et al., 2017), on which most methods build."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from trainers.config import Config
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner, Options
from trainers.methods.losses import cross_entropy, split_episodes


def distance_scale(config: Config, features: int) -> float:
    return config.logit_scale or features**-0.5


def squared_distances(queries: Tensor, prototypes: Tensor) -> Tensor:
    """[..., n, features] and [..., ways, features] to [..., n, ways]."""
    return (queries.unsqueeze(-2) - prototypes.unsqueeze(-3)).square().sum(dim=-1)


def prototype_logits(support: Tensor, queries: Tensor, config: Config) -> Tensor:
    scale = distance_scale(config, queries.shape[-1])
    return -scale * squared_distances(queries, support.mean(dim=-2))


def prototype_losses(features: Tensor, config: Config) -> dict[str, Tensor]:
    """Cross-entropy and accuracy of [episodes, images, features], in an `Episode`'s order."""
    logits = prototype_logits(*split_episodes(features, config), config)
    return cross_entropy(logits, smoothing=config.label_smoothing)


class PrototypeLearner(Learner[Options]):
    """A method with prototypes of features of its own, or in classification a linear layer."""

    averages_support = True

    @abstractmethod
    def features(self, views: Views) -> Tensor:
        """[n, features]"""

    def add_classes(self, count: int) -> None:
        if self.config.classifies:
            self.head = nn.Linear(self.feature_count(), count)

    def feature_count(self) -> int:
        size, was_training = self.config.input_size, self.training
        parts = torch.zeros(1, self.part_count, 2)
        blank = Views(torch.zeros(1, 3, *size), parts, parts[..., 0].bool())
        count: int = self.eval().features(blank).shape[1]
        self.train(was_training)
        return count

    def classifier_losses(self, features: Tensor, views: Views) -> dict[str, Tensor]:
        """Of [copies, n, features], each copy from the same views."""
        if self.config.classifies:
            return self.label_losses(self.head(features), views.labels)
        return prototype_losses(features, self.config)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        return self.classifier_losses(self.features(episode.views)[None], episode.views)

    def classify(self, views: Views) -> Tensor:
        logits: Tensor = self.head(self.features(views))
        return logits

    def embed(self, views: Views) -> Embeddings:
        features = self.features(views)
        return Embeddings(features, features)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return prototype_logits(support, queries, self.config)
