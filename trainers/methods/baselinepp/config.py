from dataclasses import dataclass

from trainers.config import DistanceFreeConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class BaselinePPConfig(DistanceFreeConfig):
    method = "baselinepp"
    revision = 1
    trains_on_batches = True

    cosine_scale: float = option(2.0, "multiplies cosines", above=0, paper=2.0)


CONFIG = BaselinePPConfig
