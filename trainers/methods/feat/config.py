from dataclasses import dataclass

from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class FEATConfig(FinetunedConfig):
    method = "feat"
    revision = 1

    sharpness: float = option(1 / 64, "multiplies squared distances", above=0, affects_pace=False)
    contrastive_weight: float = option(
        0.1, "weight of the loss on adapted images", least=0, affects_pace=False
    )


CONFIG = FEATConfig
