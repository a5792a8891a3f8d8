"""The options that every method has. A method's own options live beside the method."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, TypeVar

from trainers.common import registry
from trainers.common.digests import PIN, pinned
from trainers.common.words import listed
from trainers.device.survey import survey
from trainers.errors import Inapplicable, Refusal
from trainers.options import UNSET, Role, Value, option, options_of, show

Stage = TypeVar("Stage", bound="Config")
BackboneName = Literal[
    "conv4", "resnet10", "resnet12", "resnet12_narrow", "resnet18", "resnet50", "wrn28_10"
]
# Each scoring option with the training option that it follows while it is auto.
TESTED = {"test_dataset": "dataset", "test_ways": "ways", "test_shots": "shots"}
EPISODE_OPTIONS = {
    *("ways", "shots", "queries", "logit_scale", "train_episodes"),
    *("val_every", "val_episodes", "test_episodes", "test_queries", "score_explanations"),
    *("test_classes", "val_ways", "val_shots", "train_epochs", "epoch_images", "meta_batch"),
    *TESTED,
}
EPOCH_OPTIONS = {"epochs", "batch_size"}
RECIPE_OPTIONS = {
    *("optimizer", "momentum", "weight_decay", "schedule", "milestones", "lr_decay", "warmup"),
    "label_smoothing",
}
AUGMENTATION_OPTIONS = {"min_crop", "jitter", "rotation"}
TRAINING_OPTIONS = {
    *("train_episodes", "train_epochs", "epoch_images", "meta_batch", "val_every", "lr"),
    *("augment", "dropblock_rate"),
    *AUGMENTATION_OPTIONS,
    *RECIPE_OPTIONS,
    *EPOCH_OPTIONS,
}
# Each with the option whose value it repeats to no effect.
FOLLOWING = TESTED | {"val_ways": "ways", "val_shots": "shots"}
TIMM = "timm:"
DEFAULT_ENCODER = "vit_small_patch14_reg4_dinov2.lvd142m"


def tested(options: Mapping[str, Value]) -> dict[str, Value]:
    """Stored options, with the data set, ways and shots of the test in place of the training's."""
    return dict(options) | {key: options.get(test) or options[key] for test, key in TESTED.items()}


@dataclass(frozen=True, kw_only=True)
class Config:
    """Everything that decides one evaluation. Values are typed and checked when it is made."""

    method: ClassVar[str]
    # Raised when a change to the method alters its results, so that its trials train again.
    revision: ClassVar[int]
    # Those whose saved models it still runs as they ran. A model of any other is refused.
    earlier_revisions: ClassVar[tuple[int, ...]] = ()
    needs_parts: ClassVar[bool] = False
    # Whether it also does task=classification.
    can_classify: ClassVar[bool] = False
    # Whether it trains on labelled batches of any base classes, each of `images_a_batch`.
    trains_on_batches: ClassVar[bool] = False
    takes_pretrained: ClassVar[bool] = False
    # Whether it reads a pretrained vision transformer's tokens, which other encoders lack.
    needs_tokens: ClassVar[bool] = False
    # The word by which `fit --explain` chooses it. Its learner is then a FrozenLearner.
    fitted_as: ClassVar[str | None] = None
    # False if it scores with the weights that it is built with, or takes from an earlier stage.
    trains: ClassVar[bool] = True
    # Whether a query's scores may depend on the other queries. Tables mark its figures.
    transductive: ClassVar[bool] = False
    # Whether its model tells only as many classes apart as it trained on.
    has_fixed_ways: ClassVar[bool] = False
    # Whether it is there only to be compared with. A report shows other methods' pictures first.
    is_control: ClassVar[bool] = False
    # Whether a plugin may use its name, as one could before it was shipped.
    yields_to_plugins: ClassVar[bool] = False
    # A kind in trainers/explain/kinds.py, or "module:Class" of an Explainer of its own.
    explains_by: ClassVar[str | None] = None
    # Options under which it runs other code than by default. The doctor checks each set.
    variants: ClassVar[tuple[dict[str, Value], ...]] = ()

    task: Literal["few-shot", "classification"] = option(
        "few-shot",
        "episodes of new classes, or new images of known classes",
        omitted_at="few-shot",
        searchable=False,
    )
    recipe: str | None = option(
        None,
        "the named set of options that it started from",
        role=Role.RESOURCE,
        omitted_at=None,
        affects_pace=False,
        searchable=False,
    )
    dataset: str = option("cub", "data set", affects_pace=False, searchable=False)
    backbone: BackboneName = option(
        "conv4", "the encoder", more_choices=registry.BACKBONES, open_prefix=TIMM
    )
    init: str | None = option(
        None,
        "a file of weights that the backbone starts from; auto is random ones",
        omitted_at=None,
        affects_pace=False,
        searchable=False,
        identity=lambda value: str(value).rpartition(PIN)[2],
    )
    adapter_width: int = option(
        64,
        "hidden channels that train on a pretrained encoder; 0 leaves it alone",
        least=0,
        most=4096,
    )
    pooling: Literal["mean", "own"] = option(
        "mean", "a pretrained encoder's vector: its map's mean, or its makers'", omitted_at="mean"
    )
    width: int = option(64, "channels in the encoder's first block", least=4, most=1024, paper=64)
    dropblock_rate: float = option(
        0.1, "the share of cells that resnet12 drops in training", least=0, most=0.9, omitted_at=0.1
    )
    image_size: int = option(84, "side of a view in pixels", least=24, most=1024)
    view: Literal["centre", "whole"] = option(
        "centre", "what a test sees of a photo: the central 87%, or all", omitted_at="centre"
    )
    resampling: Literal["bilinear", "bicubic"] = option(
        "bilinear", "how a photo is resized", omitted_at="bilinear", affects_pace=False
    )
    test_classes: Literal["novel", "all"] = option(
        "novel",
        "the classes of the episodes; all is for what does not train",
        omitted_at="novel",
        searchable=False,
    )
    ways: int = option(5, "classes in an episode", least=2, searchable=False)
    shots: int = option(5, "support images a class", least=1, searchable=False)
    queries: int = option(
        16, "queries a class, in training and validation", least=1, searchable=False
    )
    seed: int = option(
        0,
        "seed of the weights and training episodes",
        least=0,
        most=2**32 - 1,
        affects_pace=False,
        searchable=False,
    )
    train_episodes: int = option(
        40_000, "training episodes", least=1, most=100_000_000, affects_pace=False
    )
    train_epochs: float | None = option(
        None,
        "passes over the base images, in place of train_episodes",
        above=0,
        most=100_000,
        omitted_at=None,
        affects_pace=False,
        searchable=False,
    )
    epoch_images: int | None = option(
        None,
        "images in one of those passes; auto is all the base images",
        least=1,
        omitted_at=None,
        affects_pace=False,
        searchable=False,
    )
    meta_batch: int = option(1, "episodes in an update", least=1, most=1000, omitted_at=1)
    val_every: int = option(
        400, "training episodes between validations", least=1, affects_pace=False
    )
    val_episodes: int = option(
        600, "episodes in a validation", least=1, most=100_000, searchable=False
    )
    val_ways: int | None = option(
        None,
        "classes in a validation episode; auto is ways, or 5 if the split has too few",
        least=2,
        omitted_at=None,
        searchable=False,
    )
    val_shots: int | None = option(
        None,
        "support images a class in validation; auto is shots",
        least=1,
        omitted_at=None,
        searchable=False,
    )
    epochs: int = option(
        100, "passes over the images in classification", least=1, most=100_000, affects_pace=False
    )
    batch_size: int = option(64, "images in a batch in classification", least=2, most=100_000)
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
    logit_scale: float | None = option(
        None,
        "multiplies squared distances; auto is 1/sqrt(embedding size)",
        above=0,
        paper=1.0,
        affects_pace=False,
    )
    augment: Literal["yes", "no"] = option(
        "yes", "with no, training sees the test's views", paper="yes", omitted_at="yes"
    )
    min_crop: float = option(
        0.3, "least share of the area in a training crop", above=0, most=1, paper=0.08
    )
    jitter: float = option(0.4, "brightness, contrast and saturation jitter", least=0, most=1)
    rotation: float = option(0.0, "largest training rotation in degrees", least=0, most=180)
    precision: Literal["float32", "bfloat16", "auto"] = option(
        "float32", "the backbone's number format; auto is bfloat16 where this machine is fast at it"
    )
    timed: Literal["no", "yes"] = option(
        "no",
        "run alone on the machine and in one go, for a table of times",
        omitted_at="no",
        affects_pace=False,
        searchable=False,
    )
    other_load: float = option(
        0.25,
        "share of the CPUs that other processes may use in a timed trial",
        least=0,
        most=1,
        affects_pace=False,
        searchable=False,
    )
    test_dataset: str | None = option(
        None,
        "the data set whose novel classes are tested; auto is dataset",
        role=Role.SCORING,
        omitted_at=None,
        searchable=False,
    )
    test_ways: int | None = option(
        None,
        "classes in a test episode; auto is ways",
        role=Role.SCORING,
        least=2,
        omitted_at=None,
        searchable=False,
    )
    test_shots: int | None = option(
        None,
        "support images a class at test; auto is shots",
        role=Role.SCORING,
        least=1,
        omitted_at=None,
        searchable=False,
    )
    test_episodes: int = option(
        600, "test episodes", role=Role.SCORING, least=2, most=100_000, searchable=False
    )
    test_queries: int = option(
        16, "queries a class at test", role=Role.SCORING, least=1, searchable=False
    )
    score_explanations: Literal["no", "yes"] = option(
        "no", "also measure the explanations, if it has any", role=Role.SCORING, omitted_at="no"
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto", "auto takes CUDA, then MPS, then the CPU", role=Role.RESOURCE, searchable=False
    )

    def __post_init__(self) -> None:
        for name, declared in options_of(type(self)).items():
            object.__setattr__(self, name, declared.read(getattr(self, name)))
        if self.precision == "auto":
            # Here, so that an id and a record always name the format that was used.
            object.__setattr__(self, "precision", survey().best_precision(self.device))
        own = self._own_recipe_names()
        if "milestones" not in own:
            object.__setattr__(self, "milestones", ",".join(map(show, self.milestone_shares)))
        if self.init and "init" not in own:
            object.__setattr__(self, "init", pinned(self.init))
        if self.train_epochs and self.epoch_images and not self.classifies:
            count = self.train_epochs * self.epoch_images / self.images_a_batch
            object.__setattr__(self, "train_episodes", max(1, round(count)))
        self._check_the_combination()

    @classmethod
    def is_variant(cls, options: Mapping[str, Value]) -> bool:
        """Whether stored options make it our own method, and not the one of its paper."""
        return False

    @classmethod
    def as_saved(cls, options: Mapping[str, Value]) -> dict[str, Value]:
        """Stored options, with the old behaviour's value for each option that came later."""
        implied = {name: declared.spec.omitted_at for name, declared in options_of(cls).items()}
        return {name: value for name, value in implied.items() if value is not UNSET} | {**options}

    def _check_the_combination(self) -> None:
        if self.pretrained and self.for_the_loop().init:
            raise Inapplicable(f"{self.backbone} brings its own weights. Leave init out.")
        if self.classifies and self.crosses_domains:
            raise Inapplicable(
                "task=classification tests the classes that it trained on. Leave test_dataset out."
            )
        if self.has_fixed_ways and {self.test_ways, self.val_ways} - {None, self.ways}:
            raise Inapplicable(
                f"{self.method} tells only its {self.ways} ways apart. Leave test_ways and "
                "val_ways out."
            )
        if self.classifies and not self.can_classify:
            able = listed(registry.methods_that(lambda method: method.can_classify))
            raise Inapplicable(
                f"{self.method} is a few-shot method alone. task=classification is for {able}."
            )
        if not (self.adapter_width or self.pretrained):
            raise Inapplicable(
                f"adapter_width=0 is a pretrained encoder alone, and {self.backbone} is not one. "
                f"Use a {TIMM} backbone, or another sweep."
            )
        if self.pretrained and not self.takes_pretrained:
            able = listed(registry.methods_that(lambda method: method.takes_pretrained))
            raise Inapplicable(f"{self.backbone} is for {able}, not {self.method}.")
        if self.test_classes == "all" and not self.classifies and self.learns_from_classes:
            raise Inapplicable(
                f"{self.method} trains, so test_classes=all would test it on its own training "
                "classes. Leave that option out."
            )

    def require_tokens(self, backbone_has_them: bool) -> None:
        if self.needs_tokens and not backbone_has_them:
            raise Inapplicable(
                f"{self.method} needs a vision transformer, and {self.backbone} is not one. "
                f"Use one such as {TIMM}{DEFAULT_ENCODER}."
            )

    @property
    def learns_from_classes(self) -> bool:
        """Whether this stage, or one before it, trains."""
        first = self.first_stage()
        return bool(self.steps or (first and first.learns_from_classes))

    @property
    def every_stage(self) -> "list[Config]":
        """Every stage up to this one, in the order in which they train."""
        first = self.first_stage()
        return [*(first.for_training().every_stage if first else []), self]

    @property
    def awaits_epoch_images(self) -> bool:
        """Whether its length is unknown until the base images have been counted."""
        return not self.epoch_images and any(each.train_epochs for each in self.every_stage)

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

    @property
    def tested_dataset(self) -> str:
        return self.test_dataset or self.dataset

    @property
    def tested_ways(self) -> int:
        return self.test_ways or self.ways

    @property
    def tested_shots(self) -> int:
        return self.test_shots or self.shots

    @property
    def crosses_domains(self) -> bool:
        return self.tested_dataset != self.dataset

    @property
    def every_dataset(self) -> list[str]:
        return list(dict.fromkeys([self.dataset, self.tested_dataset]))

    @property
    def pretrained(self) -> bool:
        return self.backbone.startswith(TIMM)

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    @property
    def splits_by_class(self) -> bool:
        return not self.classifies and self.test_classes == "novel"

    @property
    def augments(self) -> bool:
        return self.for_the_loop().augment == "yes"

    @property
    def uses_sgd(self) -> bool:
        return self.optimizer in ("sgd", "nesterov")

    @property
    def in_bfloat16(self) -> bool:
        return self.precision == "bfloat16"

    @property
    def steps(self) -> int:
        """How many episodes this stage trains for, or in classification how many epochs."""
        if not self.trains:
            return 0
        if self.classifies:
            return self.epochs
        return 0 if self.pretrained and not self.adapter_width else self.train_episodes

    @property
    def stage_lr(self) -> float:
        return self.lr

    @property
    def steps_a_validation(self) -> int:
        return 1 if self.classifies else self.val_every

    @property
    def takes_labelled_batches(self) -> bool:
        return self.classifies or self.trains_on_batches

    @property
    def images_a_batch(self) -> int:
        """In a labelled batch, or an episode."""
        return self.batch_size if self.classifies else self.ways * (self.shots + self.queries)

    @property
    def episodes_an_update(self) -> int:
        return self.meta_batch

    def first_stage(self) -> "Config | None":
        """The stage just before this one, whose weights it builds on. That may have one too."""
        return None

    @property
    def marks_read(self) -> Literal["none", "examples", "all"]:
        """Whose part marks it reads when it scores."""
        return "examples" if self.needs_parts else "none"

    def for_new_photos(self, marked: bool) -> Self:
        """How its saved model predicts, with or without marks on the user's photos."""
        return self

    def _own_recipe_names(self) -> set[str]:
        """A plugin may have declared one for a purpose of its own, before the loop had it."""
        own, shared = options_of(type(self)), options_of(Config)
        later = ("init", "augment", *RECIPE_OPTIONS)
        return {x for x in later if own[x].spec is not shared[x].spec}

    def for_the_loop(self) -> Self:
        """With those options at the loop's defaults."""
        plain = copy.copy(self)
        for name in self._own_recipe_names():
            object.__setattr__(plain, name, options_of(Config)[name].default)
        return plain

    def unread(self) -> set[str]:
        """Options that the others make irrelevant. They stay out of the id."""
        unread = {"width"} if self.pretrained else {"adapter_width", "pooling"}
        unread |= set() if self.timed == "yes" else {"other_load"}
        unread |= set() if self.trains else TRAINING_OPTIONS
        unread |= set() if self.augments else AUGMENTATION_OPTIONS
        unread |= set() if self.uses_sgd else {"momentum"}
        unread |= {"train_episodes"} if self.train_epochs else {"epoch_images"}
        unread |= {"recipe"} if self.backbone == "resnet12" else {"recipe", "dropblock_rate"}
        unread |= set() if self.schedule == "steps" else {"milestones", "lr_decay"}
        unread |= {key for key in FOLLOWING if getattr(self, key) == getattr(self, FOLLOWING[key])}
        unread |= set() if self.explains_by else {"score_explanations"}
        return unread - self._own_recipe_names() | (
            EPISODE_OPTIONS if self.classifies else EPOCH_OPTIONS
        )

    def reads(self, name: str) -> bool:
        """Whether a user who sets that option is heeded, in any stage."""
        if name in ("method", "recipe") or (name in FOLLOWING and not self.classifies):
            return True
        stages = (each for each in self.every_stage if name in options_of(type(each)))
        return any(name not in stage.unread() for stage in stages)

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
        """`key=value` for each option that is not at the paper's setting, in any stage."""
        unread = self.unread()
        own = [
            f"{name}={show(getattr(self, name))}"
            for name, declared in options_of(type(self)).items()
            if declared.spec.departs_at(getattr(self, name)) and name not in unread
        ]
        first = self.first_stage()
        return list(dict.fromkeys(own + (first.departures() if first else [])))


@dataclass(frozen=True, kw_only=True)
class DistanceFreeConfig(Config):
    """For a method that scores by something other than squared distances."""

    def unread(self) -> set[str]:
        return super().unread() | {"logit_scale"}


@dataclass(frozen=True, kw_only=True)
class FrozenConfig(DistanceFreeConfig):
    """For a method that trains nothing, and draws a boundary on a pretrained encoder."""

    trains = False
    takes_pretrained = True

    backbone: BackboneName = option(
        TIMM + DEFAULT_ENCODER, "the encoder", more_choices=registry.BACKBONES, open_prefix=TIMM
    )
    shrinkage: float = option(
        0.1,
        "the ridge's penalty; a larger one follows single examples less",
        least=1e-3,
        most=1e6,
        affects_pace=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.pretrained:
            raise Inapplicable(
                f"{self.method} trains nothing, so it needs a {TIMM} backbone, not {self.backbone}."
            )

    def unread(self) -> set[str]:
        return super().unread() | {"adapter_width", "pooling"}
