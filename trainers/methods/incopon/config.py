from dataclasses import dataclass
from typing import Literal

from trainers.methods.comet.config import CometConfig, ConceptConfig
from trainers.options import Role, option


@dataclass(frozen=True, kw_only=True)
class InCoPoNConfig(ConceptConfig):
    method = "incopon"
    revision = 1
    explains_by = "found parts"

    locator: Literal["detectors"] = option("detectors", "what finds a query's parts")
    detector_ratio: float = option(
        1.0, "the detectors' episodes, as a share of train_episodes", above=0, most=100
    )
    weighting: Literal["probability", "equal", "inverse"] = option(
        "probability", "a concept's weight, from its detector's probability", role=Role.SCORING
    )
    support_parts: Literal["annotated", "detected"] = option(
        "annotated", "where support images' parts come from", role=Role.SCORING, paper="annotated"
    )

    @property
    def steps(self) -> int:
        return max(1, round(self.detector_ratio * self.train_episodes))

    def first_stage(self) -> CometConfig:
        return self.as_stage(CometConfig)


CONFIG = InCoPoNConfig
