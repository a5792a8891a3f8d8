from dataclasses import dataclass

from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.methods.deepbdc_pretraining.config import BDCConfig, DeepBDCPretrainingConfig
from trainers.options import option, redeclared


@dataclass(frozen=True, kw_only=True)
class DeepBDCConfig(BDCConfig, FinetunedConfig):
    method = "deepbdc"
    revision = 2
    earlier_revisions = (1,)
    pretraining = DeepBDCPretrainingConfig

    head_lr_factor: float = redeclared(FinetunedConfig, "head_lr_factor", 1.0)
    sharpness: float = option(1.0, "multiplies similarities", above=0, affects_pace=False)

    def unread(self) -> set[str]:
        return super().unread() | {"bdc_dropout"}


CONFIG = DeepBDCConfig
