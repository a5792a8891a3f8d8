from dataclasses import dataclass
from typing import Literal

from trainers.config import Config
from trainers.methods.base_classifier.config import PretrainingConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class ReconstructionConfig(Config):
    """What FRN and its pretraining share."""

    sharpness: float = option(1.0, "where the learnt scale starts", above=0, affects_pace=False)
    shrink_cells: Literal["auto", "yes", "no"] = option(
        "auto",
        "divide cells by the root of the channels; auto is on every backbone but conv4",
        paper="auto",
        omitted_at="yes",
        affects_pace=False,
    )

    @property
    def shrinks_cells(self) -> bool:
        if self.shrink_cells == "auto":
            return self.backbone != "conv4"
        return self.shrink_cells == "yes"


@dataclass(frozen=True, kw_only=True)
class FRNPretrainingConfig(ReconstructionConfig, PretrainingConfig):
    method = "frn_pretraining"
    revision = 1


CONFIG = FRNPretrainingConfig
