"""Meta-Baseline (Chen et al., 2021): a pretrained encoder, finetuned on cosine prototypes."""

import torch
from torch import Tensor, nn

from trainers.methods.base_classifier.learner import OnBaseClassifier, cosines
from trainers.methods.meta_baseline.config import MetaBaselineConfig


class MetaBaseline(OnBaseClassifier[MetaBaselineConfig]):
    def __init__(self, config: MetaBaselineConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.scale = nn.Parameter(torch.tensor(config.sharpness))

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return self.scale * cosines(queries, support.mean(dim=2))


LEARNER = MetaBaseline
