from dataclasses import dataclass

from trainers.config import DistanceFreeConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class MatchingNetConfig(DistanceFreeConfig):
    method = "matchingnet"
    revision = 1

    cosine_scale: float = option(100.0, "multiplies cosines", above=0, paper=100.0)
    attention_steps: int = option(5, "times that a query reads the support", least=1, most=1000)
    context_size: int | None = option(
        None, "units in each LSTM; auto is the embedding's size", least=1, most=100_000, paper=None
    )


CONFIG = MatchingNetConfig
