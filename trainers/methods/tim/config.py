from dataclasses import dataclass
from typing import Literal

from trainers.methods.base_classifier.config import OnBaseClassifierConfig
from trainers.options import Role, option


@dataclass(frozen=True, kw_only=True)
class TIMConfig(OnBaseClassifierConfig):
    method = "tim"
    revision = 1
    trains = False
    transductive = True

    metric: Literal["euclidean", "cosine"] = option(
        "euclidean", "how a query meets a class", role=Role.SCORING, paper="euclidean"
    )
    # Not scoring options, or the trial's validation would take the default's long time.
    adapt_steps: int = option(1000, "Adam's steps on an episode", least=0, most=100_000, paper=1000)
    adapt_lr: float = option(1e-4, "their learning rate", above=0, most=1e6, affects_pace=False)
    sharpness: float = option(15.0, "the paper's tau", role=Role.SCORING, above=0, paper=15.0)
    support_weight: float = option(
        0.1, "weight of the support's cross-entropy", role=Role.SCORING, least=0, paper=0.1
    )
    confidence_weight: float = option(
        0.1, "weight of the queries' conditional entropy", role=Role.SCORING, least=0, paper=0.1
    )


CONFIG = TIMConfig
