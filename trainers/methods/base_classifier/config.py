from dataclasses import dataclass

from trainers.config import DistanceFreeConfig
from trainers.data.episodes import USUAL_WAYS
from trainers.errors import Inapplicable
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class BaseClassifierConfig(DistanceFreeConfig):
    """The pretraining stage: ordinary classification of the base classes."""

    method = "base_classifier"
    revision = 1
    trains_on_batches = True

    @property
    def images_a_batch(self) -> int:
        return self.batch_size

    def unread(self) -> set[str]:
        return super().unread() - {"batch_size"}


@dataclass(frozen=True, kw_only=True)
class OnBaseClassifierConfig(DistanceFreeConfig):
    """For a method that builds on that stage. With `trains = False` it only scores."""

    yields_to_plugins = True

    pretrain_ratio: float = option(
        1.0,
        "the pretraining's batches, as a share of train_episodes; 0 leaves init as it is",
        least=0,
        most=100,
        affects_pace=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.pretrain_ratio or self.init or self.trains):
            raise Inapplicable(f"With pretrain_ratio=0, {self.method} needs weights from init.")

    def first_stage(self) -> BaseClassifierConfig | None:
        if not self.pretrain_ratio:
            return None
        batches = max(1, round(self.pretrain_ratio * self.train_episodes))
        # Validated at one size, so that it serves methods of any ways and shots.
        size = {"ways": min(self.ways, USUAL_WAYS), "val_ways": None, "shots": 1}
        return self.as_stage(BaseClassifierConfig, train_episodes=batches, **size)


@dataclass(frozen=True, kw_only=True)
class FinetunedConfig(OnBaseClassifierConfig):
    """For a method that goes on to train the whole network on episodes."""

    finetune_ratio: float = option(
        0.5, "its episodes, as a share of train_episodes", above=0, most=100, affects_pace=False
    )
    finetune_lr: float | None = option(
        None,
        "the backbone's rate in those; auto is a tenth of lr, or with SGD a hundredth",
        above=0,
        most=1e30,
        affects_pace=False,
    )

    @property
    def steps(self) -> int:
        return max(1, round(self.finetune_ratio * self.train_episodes))

    @property
    def stage_lr(self) -> float:
        return self.finetune_lr or self.lr / (100 if self.optimizer == "sgd" else 10)


CONFIG = BaseClassifierConfig
