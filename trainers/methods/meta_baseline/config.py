from dataclasses import dataclass

from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class MetaBaselineConfig(FinetunedConfig):
    method = "meta_baseline"
    revision = 1

    sharpness: float = option(
        10.0, "where the learnt scale starts", above=0, paper=10.0, affects_pace=False
    )


CONFIG = MetaBaselineConfig
