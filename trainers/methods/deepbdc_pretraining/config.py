from dataclasses import dataclass

from trainers.config import Config
from trainers.methods.base_classifier.config import PretrainingConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class BDCConfig(Config):
    """What DeepBDC and its pretraining share."""

    bdc_channels: int | None = option(
        None, "the side of the BDC matrix; auto is the backbone's channels", least=2, most=2048
    )
    bdc_dropout: float = option(
        0.5, "the share of that matrix that pretraining drops", least=0, most=0.99, omitted_at=0
    )


@dataclass(frozen=True, kw_only=True)
class DeepBDCPretrainingConfig(BDCConfig, PretrainingConfig):
    method = "deepbdc_pretraining"
    revision = 1


CONFIG = DeepBDCPretrainingConfig
