"""What the methods share that train nothing: a frozen encoder, and a boundary from the examples."""

from abc import abstractmethod
from typing import ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.pretrained import TimmTrunk
from trainers.config import FrozenConfig
from trainers.config.encoder import TIMM
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Learner
from trainers.methods.kernel_ridge import Boundary, kernel_ridge
from trainers.methods.losses import class_labels

# Of the rows of `summary`.
SUMMARY_WEIGHTS = (1.0, 0.3, 1.0)

FrozenOptions = TypeVar("FrozenOptions", bound=FrozenConfig)


def regions(features: Tensor, centres: Tensor | None = None) -> Tensor:
    """[..., features] at length 1, then x and y from 0 to 1, or NaN for no one place."""
    centres = (
        features.new_full((*features.shape[:-1], 2), torch.nan) if centres is None else centres
    )
    return torch.cat([F.normalize(features.float(), dim=-1), centres], dim=-1)


def summary(pooled: Tensor, tokens: Tensor) -> Tensor:
    """Three regions: the pooled features, and the mean and the peaks of [n, tokens, features].

    The last two keep textures and small details that pooling may pass over.
    """
    mean = tokens.mean(dim=1)
    return regions(torch.stack([pooled, mean, tokens.amax(dim=1) - mean], dim=1))


def with_and_without_tokens(summarised: Tensor) -> Tensor:
    """Two concepts from the `summary` that leads it: its pooled features, and all three."""
    rows = features_of(summarised).unbind(dim=-2)
    weighted = [row * weight**0.5 for row, weight in zip(rows, SUMMARY_WEIGHTS, strict=False)]
    whole = F.normalize(torch.cat(weighted, dim=-1), dim=-1)
    pooled = F.pad(rows[0], (0, whole.shape[-1] - rows[0].shape[-1]))
    return torch.stack([pooled, whole][: len(rows)], dim=-2)


def features_of(embedded: Tensor) -> Tensor:
    return embedded[..., :-2]


def centres_of(embedded: Tensor) -> Tensor:
    return embedded[..., -2:]


class _Learnt(nn.Module):
    """For task=classification: a boundary's examples beside their weights, of any number."""

    table = torch.empty(0)

    def get_extra_state(self) -> Tensor:
        return self.table

    def set_extra_state(self, state: Tensor) -> None:
        self.table = state


class FrozenLearner(Learner[FrozenOptions]):
    """An image's embedding is [regions, features + 2], as `regions` makes them."""

    # Turns scores into logits, until they are calibrated.
    scale: ClassVar[float] = 10.0
    # Of a region's square, as a share of the view's side.
    side = 1.0
    # Whether a region's features come from its own pixels alone.
    is_sealed = True
    # Whether its concepts are other ways to see one thing, and not parts that each have a vote.
    has_rivals: ClassVar[bool] = True

    def __init__(self, config: FrozenOptions, part_count: int) -> None:
        super().__init__(config, part_count)
        self.trunk = TimmTrunk(config.backbone.removeprefix(TIMM), config.image_size, pooled=True)
        self.learnt = _Learnt()

    @abstractmethod
    def encode(self, images: Tensor) -> Tensor:
        """[n, regions, features + 2]"""

    def deciding(self, embedded: Tensor) -> Tensor:
        """[..., concepts, features]: what the decision reads."""
        return with_and_without_tokens(embedded)

    def embed(self, views: Views) -> Embeddings:
        embedded = self.encode(views.images)
        return Embeddings(embedded, embedded)

    def embedding_key(self) -> object:
        return [self.trunk.digest]

    def characteristic(self, embedded: Tensor) -> Tensor:
        """[..., concepts, features]: those by which strangers and twins are told."""
        return features_of(embedded[..., :1, :])

    def class_means(self, examples: Tensor, labels: Tensor) -> Tensor:
        """[classes, concepts, features], at length 1."""
        known = self.characteristic(examples)
        sums = known.new_zeros(int(labels.max()) + 1, *known.shape[1:]).index_add(0, labels, known)
        return F.normalize(sums, dim=-1)

    def nearness(self, means: Tensor, embedded: Tensor) -> Tensor:
        """[n]: the best cosine with a class's mean."""
        cosines = torch.einsum("ncf,kcf->nk", self.characteristic(embedded), means)
        return cosines.amax(dim=-1) / means.shape[1]

    def familiarity(self, boundary: Boundary, means: Tensor, embedded: Tensor) -> Tensor:
        """[n]: the best score plus the `nearness`. Strangers' are low."""
        scores = boundary.scores(self.deciding(embedded)).sum(dim=1)
        return scores.amax(dim=-1) + self.nearness(means, embedded)

    def boundary(self, embedded: Tensor, labels: Tensor, classes: int) -> Boundary:
        return kernel_ridge(
            self.deciding(embedded), labels, classes, self.config.shrinkage, self.has_rivals
        )

    def shares(self, boundary: Boundary, embedded: Tensor) -> Tensor:
        """[n, concepts, classes], whose sum over concepts is the logits."""
        return self.scale * boundary.scores(self.deciding(embedded))

    def concept_logits(self, support: Tensor, queries: Tensor) -> Tensor:
        """As `shares`, for each episode."""
        ways, examples = support.shape[1], support.flatten(1, 2)
        labels = class_labels(ways, examples.shape[1], support.device)
        episodes = zip(examples, queries, strict=True)
        return torch.stack([self.shares(self.boundary(x, labels, ways), y) for x, y in episodes])

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return self.concept_logits(support, queries).sum(dim=2)

    def learn_classes(self, embedded: Tensor, labels: Tensor) -> None:
        found = self.boundary(embedded, labels, len(self.class_names))
        self.learnt.table = torch.cat(found, dim=-1)

    def classify(self, views: Views) -> Tensor:
        table = self.learnt.table.to(views.images.device)
        found = Boundary(*table.tensor_split([-len(self.class_names)], dim=-1))
        return self.shares(found, self.encode(views.images)).sum(dim=1)
