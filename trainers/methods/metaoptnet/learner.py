"""MetaOptNet (Lee, Maji, Ravichandran and Soatto, 2019): features learnt through a linear SVM."""

import torch
from torch import Tensor, nn

from trainers.errors import Refusal
from trainers.methods.base import EncoderLearner
from trainers.methods.metaoptnet.config import MetaOptNetConfig
from trainers.methods.metaoptnet.svm import svm_scores

MAX_UNKNOWNS = 5_000


class MetaOptNet(EncoderLearner[MetaOptNetConfig]):
    def __init__(self, config: MetaOptNetConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.scale = nn.Parameter(torch.ones(()))

    def check_support(self, ways: int, shots: int) -> None:
        if ways * ways * shots > MAX_UNKNOWNS:
            raise Refusal(
                f"metaoptnet's SVM would have {ways} x {ways} x {shots} unknowns (classes, twice, "
                f"and examples of the largest), over the limit of {MAX_UNKNOWNS:,}. Give fewer."
            )

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return self.scale * svm_scores(support, queries, self.config.svm_c)


LEARNER = MetaOptNet
