from dataclasses import dataclass
from typing import Literal

from trainers.config import Config
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class ConceptConfig(Config):
    """What COMET and InCoPoN share."""

    needs_parts = True

    rotation: float = option(15.0, "largest training rotation in degrees", least=0, most=180)
    concept_backbone: Literal["shared", "distinct", "multi-head"] = option(
        "multi-head", "one network for all concepts, one each, or one last block each"
    )


@dataclass(frozen=True, kw_only=True)
class CometConfig(ConceptConfig):
    method = "comet"
    revision = 1


CONFIG = CometConfig
