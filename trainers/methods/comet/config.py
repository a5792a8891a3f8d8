from dataclasses import dataclass
from typing import Literal

from trainers.config import Config
from trainers.errors import Inapplicable
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class ConceptConfig(Config):
    """What COMET and InCoPoN share."""

    needs_parts = True

    rotation: float = option(15.0, "largest training rotation in degrees", least=0, most=180)
    concept_backbone: Literal["shared", "distinct", "multi-head"] = option(
        "multi-head", "one network for all concepts, one each, or one last block each"
    )
    pool_concepts: Literal["no", "yes"] = option(
        "no", "the last block pools too, which halves the side of a concept's map", omitted_at="no"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holds_trunk and not self.unfrozen_blocks and self.concept_backbone == "distinct":
            raise Inapplicable("Copies of a frozen encoder cannot be distinct. Use multi-head.")


@dataclass(frozen=True, kw_only=True)
class CometConfig(ConceptConfig):
    method = "comet"
    revision = 1
    has_own_weights = False
    explains_by = "given parts"

    @property
    def marks_read(self) -> Literal["all"]:
        return "all"


CONFIG = CometConfig
