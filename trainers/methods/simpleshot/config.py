from dataclasses import dataclass
from typing import Literal

from trainers.methods.base_classifier.config import OnBaseClassifierConfig
from trainers.options import Role, option


@dataclass(frozen=True, kw_only=True)
class SimpleShotConfig(OnBaseClassifierConfig):
    method = "simpleshot"
    revision = 1
    trains = False

    metric: Literal["euclidean", "cosine"] = option(
        "euclidean", "how a query meets a class", role=Role.SCORING, paper="euclidean"
    )


CONFIG = SimpleShotConfig
