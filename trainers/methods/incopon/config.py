from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from trainers.config import Config
from trainers.methods.base_classifier.config import PretrainableConfig
from trainers.methods.comet.config import CometConfig, ConceptConfig
from trainers.options import Role, Value, option, redeclared


@dataclass(frozen=True, kw_only=True)
class InCoPoNConfig(ConceptConfig, PretrainableConfig):
    method = "incopon"
    revision = 1
    explains_by = "found parts"
    variants = ({"locator": "joint"},)

    locator: Literal["detectors", "joint"] = option(
        "detectors", "what finds the parts", paper="detectors", searchable=False
    )
    locator_weight: float = option(
        1.0, "weight of the joint locator's loss", least=0, most=1e6, affects_pace=False
    )
    pretrain_ratio: float = redeclared(PretrainableConfig, "pretrain_ratio", 0.0)
    detector_ratio: float = option(
        1.0,
        "the detectors' episodes, as a share of train_episodes",
        above=0,
        most=100,
        affects_pace=False,
    )
    detector_lr: float | None = option(
        None,
        "the detectors' learning rate; auto is lr",
        above=0,
        most=1e30,
        omitted_at=None,
        affects_pace=False,
    )
    weighting: Literal["probability", "equal", "inverse"] = option(
        "probability", "a concept's weight, from the probability of its part", role=Role.SCORING
    )
    support_parts: Literal["annotated", "detected"] = option(
        "annotated", "where support images' parts come from", role=Role.SCORING, paper="annotated"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.is_joint:
            # Its features are learnt at the places that it finds, so marks have no way in.
            object.__setattr__(self, "support_parts", "detected")
            # It weighs a part's map by the cells of the shared one.
            object.__setattr__(self, "pool_concepts", "no")

    @classmethod
    def is_variant(cls, options: Mapping[str, Value]) -> bool:
        # The joint locator always finds the support's parts too.
        return options.get("support_parts") == "detected"

    @property
    def is_joint(self) -> bool:
        return self.locator == "joint"

    @property
    def steps(self) -> int:
        ratio = 1 if self.is_joint else self.detector_ratio
        return max(1, round(ratio * self.train_episodes))

    @property
    def stage_lr(self) -> float:
        return self.lr if self.is_joint else self.detector_lr or self.lr

    @property
    def marks_read(self) -> Literal["none", "examples"]:
        return "examples" if self.support_parts == "annotated" else "none"

    def for_new_photos(self, marked: bool) -> Self:
        return replace(self, support_parts="annotated" if marked else "detected")

    @property
    def pretrains(self) -> bool:
        return self.is_joint and super().pretrains

    def first_stage(self) -> Config | None:
        return super().first_stage() if self.is_joint else self.as_stage(CometConfig)

    def unread(self) -> set[str]:
        of_detectors = {"detector_ratio", "detector_lr", "pool_concepts"}
        others = of_detectors if self.is_joint else {"locator_weight"}
        return super().unread() | others | (set() if self.pretrains else {"pretrain_ratio"})


CONFIG = InCoPoNConfig
