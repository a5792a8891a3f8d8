"""The prototypical classifier (Snell et al., 2017), on which every method here builds."""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.config import Config
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner, Options


def distance_scale(config: Config, features: int) -> float:
    return config.logit_scale or features**-0.5


def squared_distances(queries: Tensor, prototypes: Tensor) -> Tensor:
    """[..., n, features] and [..., ways, features] to [..., n, ways]."""
    return (queries.unsqueeze(-2) - prototypes.unsqueeze(-3)).square().sum(dim=-1)


def prototype_logits(support: Tensor, queries: Tensor, config: Config) -> Tensor:
    scale = distance_scale(config, queries.shape[-1])
    return -scale * squared_distances(queries, support.mean(dim=-2))


def class_labels(ways: int, total: int, device: torch.device) -> Tensor:
    """The labels of `total` images that come class by class."""
    return torch.arange(total, device=device) // (total // ways)


def prototype_losses(features: Tensor, config: Config) -> dict[str, Tensor]:
    """Cross-entropy and accuracy of [episodes, images, features], in an `Episode`'s order."""
    by_class = features.unflatten(1, (config.ways, -1))
    support, queries = by_class[:, :, : config.shots], by_class[:, :, config.shots :].flatten(1, 2)
    logits = prototype_logits(support, queries, config)
    labels = class_labels(config.ways, queries.shape[1], logits.device).expand(len(logits), -1)
    return {
        "loss": F.cross_entropy(logits.flatten(0, 1), labels.flatten()),
        "train_accuracy": 100 * (logits.argmax(dim=-1) == labels).float().mean(),
    }


class PrototypeLearner(Learner[Options]):
    """A method that is ProtoNet on features of its own."""

    @abstractmethod
    def features(self, views: Views) -> Tensor:
        """[n, features]"""

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        return prototype_losses(self.features(episode.views)[None], self.config)

    def embed(self, views: Views) -> Embeddings:
        features = self.features(views)
        return Embeddings(features, features)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return prototype_logits(support, queries, self.config)
