from dataclasses import dataclass
from typing import Literal

from trainers.config import DistanceFreeConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class MAMLConfig(DistanceFreeConfig):
    method = "maml"
    revision = 1
    # Batch norm takes its statistics from the queries, at test too.
    transductive = True
    has_fixed_ways = True

    inner_steps: int = option(5, "SGD steps on the support", least=1, most=1000, paper=5)
    inner_lr: float = option(0.01, "learning rate of those steps", above=0, paper=0.01)
    order: Literal["second", "first"] = option(
        "second", "whether gradients flow through the inner gradients", paper="second"
    )
    meta_batch: int = option(4, "episodes in an update", least=1, most=1000, paper=4)

    @property
    def episodes_an_update(self) -> int:
        return self.meta_batch


CONFIG = MAMLConfig
