from dataclasses import dataclass

from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class DeepBDCConfig(FinetunedConfig):
    method = "deepbdc"
    revision = 1

    bdc_channels: int | None = option(
        None, "the side of the BDC matrix; auto is the backbone's channels", least=2, most=2048
    )
    sharpness: float = option(1.0, "multiplies similarities", above=0, affects_pace=False)


CONFIG = DeepBDCConfig
