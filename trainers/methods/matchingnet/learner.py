"""Matching Networks with full context embeddings (Vinyals et al., 2016, appendix A)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.methods.base import EncoderLearner
from trainers.methods.matchingnet.config import MatchingNetConfig


class MatchingNet(EncoderLearner[MatchingNetConfig]):
    def __init__(self, config: MatchingNetConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        features = self.feature_count
        units = config.context_size or features
        self.support_lstm = nn.LSTM(features, units, batch_first=True, bidirectional=True)
        self.query_lstm = nn.LSTMCell(2 * features, units)
        self.widen_support, self.widen_query = (
            nn.Identity() if units == features else nn.Linear(units, features, bias=False)
            for _ in range(2)
        )

    def _support_in_context(self, support: Tensor) -> Tensor:
        forwards, backwards = self.support_lstm(support)[0].chunk(2, dim=-1)
        in_context: Tensor = support + self.widen_support(forwards + backwards)
        return in_context

    def _queries_in_context(self, queries: Tensor, support: Tensor) -> Tensor:
        in_context, state = queries, None
        for _ in range(self.config.attention_steps):
            read = (in_context @ support.mT).softmax(dim=-1) @ support
            state = self.query_lstm(torch.cat([queries, read], dim=-1).flatten(0, 1), state)
            in_context = queries + self.widen_query(state[0]).view_as(queries)
        return in_context

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        """The log of the attention that each class's support images get between them."""
        images = self._support_in_context(support.flatten(1, 2))
        queries = self._queries_in_context(queries, images)
        cosines = F.normalize(queries, dim=-1) @ F.normalize(images, dim=-1).mT
        attention = (self.config.cosine_scale * cosines).log_softmax(dim=-1)
        by_class: Tensor = attention.unflatten(-1, support.shape[1:3])
        return by_class.logsumexp(dim=-1)


LEARNER = MatchingNet
