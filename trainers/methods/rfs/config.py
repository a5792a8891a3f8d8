from dataclasses import dataclass

from trainers.methods.base_classifier.config import OnBaseClassifierConfig
from trainers.options import Role, option


@dataclass(frozen=True, kw_only=True)
class RFSConfig(OnBaseClassifierConfig):
    method = "rfs"
    revision = 1
    trains = False

    regression_c: float = option(
        1.0, "the inverse of its L2 penalty", role=Role.SCORING, above=0, most=1000, paper=1.0
    )


CONFIG = RFSConfig
