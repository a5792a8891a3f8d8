"""The options of the optimiser, and of the augmentation. What does not train reads none."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from trainers.config.declarations import Declarations
from trainers.errors import Refusal
from trainers.options import option, options_of


@dataclass(frozen=True, kw_only=True)
class OptimiserOptions(Declarations):
    lr: float = option(1e-3, "the learning rate", above=0, most=1e30, affects_pace=False)
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = option(
        "adam", "what updates the weights", omitted_at="adam", affects_pace=False
    )
    momentum: float = option(0.9, "of SGD", least=0, most=1, omitted_at=0.9, affects_pace=False)
    weight_decay: float = option(
        0.0, "pulls every weight towards zero", least=0, most=1e6, omitted_at=0, affects_pace=False
    )
    schedule: Literal["constant", "steps", "cosine"] = option(
        "constant", "how the learning rate falls", omitted_at="constant", affects_pace=False
    )
    milestones: str = option(
        "0.6,0.8",
        "the shares of a stage after which schedule=steps lowers the rate",
        omitted_at="0.6,0.8",
        affects_pace=False,
        searchable=False,
        takes_list=True,
    )
    lr_decay: float = option(
        0.1,
        "multiplies the rate at a milestone",
        above=0,
        most=1,
        omitted_at=0.1,
        affects_pace=False,
    )
    warmup: float = option(
        0.0,
        "the share of a stage in which the rate rises from zero",
        least=0,
        most=1,
        omitted_at=0,
        affects_pace=False,
    )
    label_smoothing: float = option(
        0.0,
        "the share of a training label that is spread over all classes",
        least=0,
        most=1,
        omitted_at=0,
        affects_pace=False,
    )

    @property
    def uses_sgd(self) -> bool:
        return self.optimizer in ("sgd", "nesterov")

    @property
    def stage_lr(self) -> float:
        return self.lr

    @property
    def milestone_shares(self) -> list[float]:
        with suppress(ValueError):
            shares = sorted(map(float, self.milestones.replace(",", " ").split()))
            if shares and all(0 < each < 1 for each in shares):
                return shares
        raise Refusal(
            "milestones must be shares of the training between 0 and 1, such as 0.6,0.8, not "
            f"{self.milestones!r}."
        )

    def unread(self) -> set[str]:
        unread = set() if self.uses_sgd else {"momentum"}
        unread |= set() if self.schedule == "steps" else {"milestones", "lr_decay"}
        return super().unread() | (unread if self.trains else set(options_of(OptimiserOptions)))


@dataclass(frozen=True, kw_only=True)
class AugmentationOptions(Declarations):
    augment: Literal["yes", "no"] = option(
        "yes", "with no, training sees the test's views", paper="yes", omitted_at="yes"
    )
    min_crop: float = option(
        0.3, "least share of the area in a training crop", above=0, most=1, paper=0.08
    )
    jitter: float = option(0.4, "brightness, contrast and saturation jitter", least=0, most=1)
    rotation: float = option(0.0, "largest training rotation in degrees", least=0, most=180)

    @property
    def augments(self) -> bool:
        return self.augment == "yes"

    def unread(self) -> set[str]:
        every = set(options_of(AugmentationOptions))
        unread = set() if self.augments else every - {"augment"}
        return super().unread() | (unread if self.trains else every)
