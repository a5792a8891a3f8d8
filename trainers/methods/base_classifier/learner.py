"""Pretraining on the base classes, and what the methods that build on it share."""

from typing import Any, TypeVar

from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones import backbone
from trainers.backbones.base import Backbone, output_shape
from trainers.backbones.conv4 import Conv4
from trainers.backbones.initial_weights import fill
from trainers.data.views import Views
from trainers.methods.base import Embeddings, EncoderLearner, Episode, Learner
from trainers.methods.base_classifier.config import (
    BaseClassifierConfig,
    FinetunedConfig,
    OnBaseClassifierConfig,
)

Options = TypeVar("Options", bound=OnBaseClassifierConfig)


def cosines(queries: Tensor, prototypes: Tensor) -> Tensor:
    """[episodes, n, features] and [episodes, ways, features] to [episodes, n, ways]."""
    return F.normalize(queries, dim=-1) @ F.normalize(prototypes, dim=-1).mT


class GlobalMaxPool(nn.Module):
    """As AdaptiveMaxPool2d(1), whose backward pass on a GPU is not deterministic."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.max_pool2d(maps, maps.shape[2:])


def vector_encoder(layers: Backbone, conv4_features: str) -> nn.Module:
    if type(layers) is not Conv4 or conv4_features == "map":
        return layers.encoder()
    return layers.joined(layers.trunk(), layers.map_head(), GlobalMaxPool(), nn.Flatten())


def new_weights(learner: nn.Module) -> set[nn.Parameter]:
    return {*learner.parameters()} - {*learner.get_submodule("encoder").parameters()}


class BaseClassifier(EncoderLearner[BaseClassifierConfig]):
    """Scored by cosines to class means, it is the Classifier-Baseline of Chen et al., 2021."""

    def make_encoder(self, layers: Backbone) -> nn.Module:
        return vector_encoder(layers, self.config.conv4_features)

    def add_classes(self, count: int) -> None:
        self.head = nn.Linear(self.feature_count, count)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        views = episode.views
        return self.label_losses(self.head(self.encoder(views.images)[None]), views.labels)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return 10 * cosines(queries, support.mean(dim=2))


class OnBaseClassifier(Learner[Options]):
    """It starts from the pretrained encoder, which stays frozen unless the method trains."""

    def __init__(self, config: Options, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = self.make_encoder(backbone(config))
        self.feature_count = output_shape(self.encoder, config.input_size)[0]
        if not config.trains:
            self.freeze(self.encoder)

    def make_encoder(self, layers: Backbone) -> nn.Module:
        return layers.encoder()

    def inherit(self, first_stage: Learner[Any]) -> None:
        fill(self.encoder, first_stage.get_submodule("encoder").state_dict(), "The first stage")

    def rate_factors(self) -> dict[nn.Parameter, float]:
        if not isinstance(config := self.config, FinetunedConfig):
            return {}
        return dict.fromkeys(new_weights(self), config.head_lr_factor)

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.encoder(images)
        return features

    def embed(self, views: Views) -> Embeddings:
        features = self.features(views.images)
        return Embeddings(features, features)


LEARNER = BaseClassifier
