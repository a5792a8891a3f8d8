"""The options that every method has. A method's own options live beside the method."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, TypeVar

from trainers import registry
from trainers.errors import Refusal
from trainers.machine import survey
from trainers.options import UNSET, Role, Value, option, options_of, show

Stage = TypeVar("Stage", bound="Config")
EPISODE_OPTIONS = {
    *("ways", "shots", "queries", "logit_scale", "train_episodes"),
    *("val_every", "val_episodes", "test_episodes", "test_queries", "score_explanations"),
}
EPOCH_OPTIONS = {"epochs", "batch_size"}
TIMM = "timm:"


@dataclass(frozen=True, kw_only=True)
class Config:
    """Everything that decides one evaluation. Values are typed and checked when it is made."""

    method: ClassVar[str]
    # Raised when a change to the method alters its results, so that its trials train again.
    revision: ClassVar[int]
    needs_parts: ClassVar[bool] = False
    # Whether it also does task=classification.
    can_classify: ClassVar[bool] = False
    # Whether it trains on labelled batches of any base classes, each the size of an episode.
    trains_on_batches: ClassVar[bool] = False
    takes_pretrained: ClassVar[bool] = False
    # What its explanations are made of, if it has any.
    explains_by: ClassVar[Literal["patches", "given parts", "found parts"] | None] = None

    task: Literal["few-shot", "classification"] = option(
        "few-shot", "episodes of new classes, or new images of known classes", omitted_at="few-shot"
    )
    dataset: str = option("cub", "data set")
    backbone: Literal["conv4", "resnet10", "resnet50"] = option(
        "conv4", "the encoder", more_choices=registry.BACKBONES, open_prefix=TIMM
    )
    adapter_width: int = option(
        64,
        "hidden channels that train on a pretrained encoder; 0 leaves it alone",
        least=0,
        most=4096,
    )
    width: int = option(64, "channels in the encoder's first block", least=4, most=1024, paper=64)
    image_size: int = option(84, "side of a view in pixels", least=24, most=512)
    ways: int = option(5, "classes in an episode", least=2)
    shots: int = option(5, "support images a class", least=1)
    queries: int = option(16, "queries a class, in training and validation", least=1)
    seed: int = option(0, "seed of the weights and training episodes", least=0, most=2**32 - 1)
    train_episodes: int = option(40_000, "training episodes", least=1, most=10_000_000)
    val_every: int = option(400, "training episodes between validations", least=1)
    val_episodes: int = option(600, "episodes in a validation", least=1, most=100_000)
    epochs: int = option(100, "passes over the images in classification", least=1, most=100_000)
    batch_size: int = option(64, "images in a batch in classification", least=2, most=100_000)
    lr: float = option(1e-3, "Adam's learning rate", above=0, most=1e30)
    logit_scale: float | None = option(
        None, "multiplies squared distances; auto is 1/sqrt(embedding size)", above=0, paper=1.0
    )
    min_crop: float = option(0.3, "least share of the area in a training crop", above=0, most=1)
    jitter: float = option(0.4, "brightness, contrast and saturation jitter", least=0, most=1)
    rotation: float = option(0.0, "largest training rotation in degrees", least=0, most=180)
    precision: Literal["float32", "bfloat16", "auto"] = option(
        "float32", "the backbone's number format; auto is bfloat16 where this machine is fast at it"
    )
    timed: Literal["no", "yes"] = option(
        "no", "run alone on the machine and in one go, for a table of times", omitted_at="no"
    )
    other_load: float = option(
        0.25, "share of the CPUs that other processes may use in a timed trial", least=0, most=1
    )
    test_episodes: int = option(600, "test episodes", role=Role.SCORING, least=2, most=100_000)
    test_queries: int = option(16, "queries a class at test", role=Role.SCORING, least=1)
    score_explanations: Literal["no", "yes"] = option(
        "no", "also measure the explanations, if it has any", role=Role.SCORING, omitted_at="no"
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto", "auto takes CUDA, then MPS, then the CPU", role=Role.RESOURCE
    )

    def __post_init__(self) -> None:
        for name, declared in options_of(type(self)).items():
            object.__setattr__(self, name, declared.read(getattr(self, name)))
        if self.precision == "auto":
            # Here, so that an id and a record always name the format that was used.
            object.__setattr__(self, "precision", survey().best_precision(self.device))
        if self.classifies and not self.can_classify:
            raise Refusal(
                f"{self.method} is a few-shot method alone. task=classification is for protonet "
                "(the whole image), fewxat and the patch controls."
            )
        if not (self.adapter_width or self.pretrained):
            raise Refusal(
                f"adapter_width=0 is a pretrained encoder alone, and {self.backbone} is not one. "
                f"Use a {TIMM} backbone, or a sweep such as incopon-table1."
            )
        if self.pretrained and not self.takes_pretrained:
            raise Refusal(f"{self.backbone} is for protonet, comet and incopon, not {self.method}.")

    @property
    def pretrained(self) -> bool:
        return self.backbone.startswith(TIMM)

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    @property
    def in_bfloat16(self) -> bool:
        return self.precision == "bfloat16"

    @property
    def steps(self) -> int:
        """How many episodes this stage trains for, or in classification how many epochs."""
        if self.classifies:
            return self.epochs
        # With nothing to train, one step leads to the one validation.
        return 1 if self.pretrained and not self.adapter_width else self.train_episodes

    @property
    def stage_lr(self) -> float:
        return self.lr

    @property
    def steps_a_validation(self) -> int:
        return 1 if self.classifies else self.val_every

    @property
    def episodes_an_update(self) -> int:
        return 1

    def first_stage(self) -> "Config | None":
        """The training whose frozen weights this one builds on."""
        return None

    def unread(self) -> set[str]:
        """Options that the others make irrelevant. They stay out of the id."""
        unread = {"width" if self.pretrained else "adapter_width"}
        unread |= set() if self.timed == "yes" else {"other_load"}
        unread |= set() if self.explains_by else {"score_explanations"}
        return unread | (EPISODE_OPTIONS if self.classifies else EPOCH_OPTIONS)

    def as_stage(self, stage: type[Stage], **fixed: Value) -> Stage:
        """The options of this config that `stage` also has."""
        shared = options_of(stage).keys() & options_of(type(self)).keys()
        values: dict[str, Any] = {name: getattr(self, name) for name in shared} | fixed
        return stage(**values)

    def for_training(self) -> Self:
        """Without the scoring options, so that they cannot sway which checkpoint is kept."""
        defaults: dict[str, Any] = {
            name: declared.default
            for name, declared in options_of(type(self)).items()
            if declared.spec.role is Role.SCORING
        }
        return replace(self, **defaults)

    def values(self, *roles: Role) -> dict[str, Value]:
        """The method and its options: those with the given roles, or all."""
        return {"method": self.method} | {
            name: getattr(self, name)
            for name, declared in options_of(type(self)).items()
            if not roles or declared.spec.role in roles
        }

    def departures(self) -> list[str]:
        """`key=value` for each option that is not at the paper's setting."""
        return [
            f"{name}={show(getattr(self, name))}"
            for name, declared in options_of(type(self)).items()
            if declared.spec.paper not in (UNSET, getattr(self, name)) and name not in self.unread()
        ]


@dataclass(frozen=True, kw_only=True)
class DistanceFreeConfig(Config):
    """For a method that scores by something other than squared distances."""

    def unread(self) -> set[str]:
        return super().unread() | {"logit_scale"}
