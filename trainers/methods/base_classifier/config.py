from dataclasses import dataclass
from typing import ClassVar, Literal

from trainers.config import Config, DistanceFreeConfig
from trainers.data.episodes import USUAL_WAYS
from trainers.errors import Inapplicable
from trainers.options import Role, Value, option


@dataclass(frozen=True, kw_only=True)
class PretrainingConfig(DistanceFreeConfig):
    """A stage that classifies batches of the base classes."""

    trains_on_batches = True

    @property
    def images_a_batch(self) -> int:
        return self.batch_size

    @property
    def episodes_an_update(self) -> int:
        return 1

    def unread(self) -> set[str]:
        return super().unread() - {"batch_size"} | {"meta_batch"}


@dataclass(frozen=True, kw_only=True)
class BaseClassifierConfig(PretrainingConfig):
    """The shared pretraining stage, with a linear head."""

    method = "base_classifier"
    revision = 1

    conv4_features: Literal["map", "peaks"] = option(
        "map", "conv4's whole last map, or each channel's largest value", omitted_at="map"
    )

    def unread(self) -> set[str]:
        return super().unread() | (set() if self.backbone == "conv4" else {"conv4_features"})


@dataclass(frozen=True, kw_only=True)
class PretrainableConfig(Config):
    """The options of a method that may start from such a stage."""

    pretraining: ClassVar[type[PretrainingConfig]] = BaseClassifierConfig

    pretrain_ratio: float = option(
        1.0,
        "the pretraining's batches, as a share of train_episodes; 0 leaves init as it is",
        least=0,
        most=100,
        affects_pace=False,
    )
    pretrain_epochs: float | None = option(
        None,
        "the pretraining's passes over the base images; auto follows pretrain_ratio",
        above=0,
        most=100_000,
        omitted_at=None,
        affects_pace=False,
        searchable=False,
    )
    pretrain_milestones: str | None = option(
        None,
        "the pretraining's own milestones",
        omitted_at=None,
        affects_pace=False,
        searchable=False,
        takes_list=True,
    )
    pretrain_lr_decay: float | None = option(
        None, "the pretraining's own lr_decay", above=0, most=1, omitted_at=None, affects_pace=False
    )

    @property
    def pretrains(self) -> bool:
        # The shared stage hands on only its encoder.
        idle = self.encoder_is_fixed and self.pretraining is BaseClassifierConfig
        return bool(self.pretrain_ratio) and not idle

    def first_stage(self) -> Config | None:
        if not self.pretrains:
            return None
        own: dict[str, Value] = {
            "train_episodes": max(1, round(self.pretrain_ratio * self.train_episodes)),
            "train_epochs": self.pretrain_epochs
            or (self.train_epochs and self.pretrain_ratio * self.train_epochs),
            "milestones": self.pretrain_milestones or self.milestones,
            "lr_decay": self.pretrain_lr_decay or self.lr_decay,
        }
        # Validated at one size, so that it serves methods of any ways and shots.
        own |= {"ways": min(self.ways, USUAL_WAYS), "val_ways": None, "shots": 1, "val_shots": None}
        return self.as_stage(self.pretraining, **own)

    def unread(self) -> set[str]:
        stepped = {"pretrain_milestones", "pretrain_lr_decay"}
        if not self.pretrains:
            idle = {"pretrain_ratio"} if self.pretrain_ratio else set()
            return super().unread() | stepped | idle | {"pretrain_epochs"}
        return super().unread() | (set() if self.schedule == "steps" else stepped)


@dataclass(frozen=True, kw_only=True)
class OnBaseClassifierConfig(PretrainableConfig, DistanceFreeConfig):
    """For a method that builds on that stage. With `trains = False` it only scores."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.pretrain_ratio or self.init or self.holds_trunk or self.trains):
            raise Inapplicable(f"With pretrain_ratio=0, {self.method} needs weights from init.")


@dataclass(frozen=True, kw_only=True)
class FinetunedConfig(OnBaseClassifierConfig):
    """For a method that goes on to train the whole network on episodes."""

    finetune_ratio: float = option(
        0.5, "its episodes, as a share of train_episodes", above=0, most=100, affects_pace=False
    )
    finetune_lr: float | None = option(
        None,
        "the backbone's rate in those; auto is lr from scratch, else a tenth or with SGD less",
        above=0,
        most=1e30,
        affects_pace=False,
    )
    head_lr_factor: float = option(
        10.0, "multiplies that rate for its new weights", above=0, omitted_at=10, affects_pace=False
    )

    @property
    def from_scratch(self) -> bool:
        return not (self.pretrain_ratio or self.init)

    def values(self, *roles: Role) -> dict[str, Value]:
        """From scratch, ids and records name the rate itself."""
        values = super().values(*roles)
        named = self.from_scratch and "finetune_lr" in values
        return values | {"finetune_lr": self.stage_lr} if named else values

    def reads(self, name: str) -> bool:
        replaced = name == "lr" and self.finetune_lr and not self.pretrains
        return super().reads(name) and not replaced

    @property
    def steps(self) -> int:
        episodes = max(1, round(self.finetune_ratio * self.train_episodes))
        return episodes if self.has_weights_to_train else 0

    @property
    def stage_lr(self) -> float:
        # Random weights have nothing that a low rate would protect.
        slowing = 1 if self.from_scratch else 100 if self.uses_sgd else 10
        return self.finetune_lr or self.lr / slowing


CONFIG = BaseClassifierConfig
