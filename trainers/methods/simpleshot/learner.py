"""SimpleShot (Wang et al., 2019): the nearest class mean, of centred features of unit length."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.data.views import Views
from trainers.methods.base_classifier.learner import OnBaseClassifier, cosines
from trainers.methods.prototypes import squared_distances
from trainers.methods.simpleshot.config import SimpleShotConfig


class SimpleShot(OnBaseClassifier[SimpleShotConfig]):
    base_mean: Tensor

    def __init__(self, config: SimpleShotConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.register_buffer("base_mean", torch.zeros(self.feature_count))

    def learn_base(self, batches: Iterable[Views]) -> None:
        self.base_mean = torch.cat([self.features(each.images) for each in batches]).mean(dim=0)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        support, queries = (F.normalize(x - self.base_mean, dim=-1) for x in (support, queries))
        if self.config.metric == "cosine":
            return cosines(queries, support.mean(dim=2))
        return -squared_distances(queries, support.mean(dim=2))


LEARNER = SimpleShot
