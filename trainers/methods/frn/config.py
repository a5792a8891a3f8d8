from dataclasses import dataclass

from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.methods.frn_pretraining.config import FRNPretrainingConfig, ReconstructionConfig
from trainers.options import option, redeclared


@dataclass(frozen=True, kw_only=True)
class FRNConfig(ReconstructionConfig, FinetunedConfig):
    method = "frn"
    revision = 2
    earlier_revisions = (1,)
    pretraining = FRNPretrainingConfig

    # Its authors train from scratch and at one rate, and pretrain only ResNet-12 on ImageNet.
    pretrain_ratio: float = redeclared(FinetunedConfig, "pretrain_ratio", 0.0)
    finetune_ratio: float = redeclared(FinetunedConfig, "finetune_ratio", 1.0)
    head_lr_factor: float = redeclared(FinetunedConfig, "head_lr_factor", 1.0)
    orthogonality_weight: float = option(
        0.03,
        "weight of the loss that keeps classes' cells apart",
        least=0,
        paper=0.03,
        omitted_at=0,
        affects_pace=False,
    )


CONFIG = FRNConfig
