from dataclasses import dataclass

from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class FRNConfig(FinetunedConfig):
    method = "frn"
    revision = 1

    sharpness: float = option(30.0, "where the learnt scale starts", above=0, affects_pace=False)


CONFIG = FRNConfig
