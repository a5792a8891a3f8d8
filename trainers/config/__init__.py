"""The options that every method has. A method's own options live beside the method."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from trainers.common import registry
from trainers.common.digests import is_pinned
from trainers.common.words import listed
from trainers.config.encoder import DEFAULT_ENCODER, TIMM, BackboneName, EncoderOptions
from trainers.config.episodes import FOLLOWING, OF_TRAINING, EpisodeOptions
from trainers.config.patches import (
    PATCHES,
    PLAIN,
    PatchOptions,
    chooser_of,
    moves_the_patches,
    on_the_same_patches,
    passed_on,
    patch_side,
)
from trainers.config.plugin_facts import PluginFacts, plugin_facts
from trainers.config.task import TaskOptions
from trainers.config.training import AugmentationOptions, OptimiserOptions
from trainers.errors import Inapplicable, Refusal
from trainers.options import UNSET, Role, Value, option, options_of, redeclared, show

Stage = TypeVar("Stage", bound="Config")
# Of the options that every method has, those that may decide which weights a learner is built with.
SHAPING = {"task", "backbone", "adapter_width", "unfrozen_blocks", "width", "image_size", "patches"}


@dataclass(frozen=True, kw_only=True)
class Config(
    TaskOptions, PatchOptions, AugmentationOptions, OptimiserOptions, EpisodeOptions, EncoderOptions
):
    """Everything that decides one evaluation. Making one checks its values, and reads nothing."""

    def __post_init__(self) -> None:
        for name, declared in options_of(type(self)).items():
            object.__setattr__(self, name, declared.read(getattr(self, name)))
        if self.precision == "auto" or (self.init and not is_pinned(self.init)):
            raise Refusal("precision=auto and init depend on the machine. Use Budget.resolve.")
        object.__setattr__(self, "milestones", ",".join(map(show, self.milestone_shares)))
        if self.train_epochs and self.epoch_images and not self.classifies:
            count = self.train_epochs * self.epoch_images / self.images_a_batch
            object.__setattr__(self, "train_episodes", max(1, round(count)))
        self._check_the_combination()

    @classmethod
    def as_saved(cls, options: Mapping[str, Value]) -> dict[str, Value]:
        """Stored options, with the old behaviour's value for each option that came later."""
        implied = {name: declared.spec.omitted_at for name, declared in options_of(cls).items()}
        return {name: value for name, value in implied.items() if value is not UNSET} | {**options}

    def _check_the_combination(self) -> None:
        if self.holds_trunk and self.init:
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
        if not (self.adapter_width or self.holds_trunk):
            raise Inapplicable(
                f"adapter_width=0 is a pretrained encoder alone, and {self.backbone} is not one. "
                f"Use a {TIMM} backbone, or another sweep."
            )
        if self.from_timm and not self.takes_pretrained:
            raise Inapplicable(f"{self.method} takes no {TIMM} backbone.")
        if self.explains_by or self.needs_parts or self.fitted_as:
            for name in (x for x in ("patches", "teacher") if getattr(self, x) != PLAIN[x]):
                raise Inapplicable(f"{self.method} has its own way of looking. Leave {name} out.")
        _ = self.chooser  # Making it checks patch_options.
        if self.test_classes == "all" and not self.classifies and self.learns_from_classes:
            raise Inapplicable(
                f"{self.method} trains, so test_classes=all would test it on its own training "
                "classes. Leave that option out."
            )

    @classmethod
    def is_unpublished(cls, options: Mapping[str, Value]) -> bool:
        """Whether stored options make it another method than its paper's, in any way."""
        added = any(options.get(x, PLAIN[x]) != PLAIN[x] for x in ("patches", "teacher"))
        return added or cls.is_variant(options)

    @property
    def chooser(self) -> "Config | None":
        """The method that places the classifier's patches."""
        return chooser_of(self, options_of(Config)) if self.on_patches else None

    def passing_on(self, options: Mapping[str, str]) -> Self:
        """Its chooser takes those of `options` that are that method's own."""
        return passed_on(self, options, options_of(Config)) if self.on_patches else self

    def choosing_stage(self) -> "Config | None":
        """For a method that places patches: the stage that learns where, if any does."""
        return self if self.has_own_weights else None

    def check_patch_options(self) -> None:
        for name in self.given_to_the_chooser if (chooser := self.chooser) else ():
            if not moves_the_patches(chooser, name, options_of(Config)):
                raise Refusal(
                    f"{name} has no bearing on where {self.patches} cuts. Take it out of "
                    "patch_options."
                )

    @property
    def input_size(self) -> tuple[int, int]:
        """The rows and columns of what the classifier is given."""
        side = patch_side(self.image_size)
        return (side, PATCHES * side) if self.on_patches else (self.image_size, self.image_size)

    @property
    def added(self) -> list[registry.Added]:
        """What it runs of plugins."""
        return registry.added_behind(self.method, self.backbone, self.patches)

    @property
    def runs_plugin(self) -> bool:
        return bool(self.added)

    @property
    def _plugin_facts(self) -> PluginFacts:
        return plugin_facts(self, options_of(Config).keys() - SHAPING)

    @property
    def pretrained(self) -> bool:
        """Whether it starts from weights that were learnt elsewhere, other than those of init."""
        if self.holds_trunk or self.loads_weights:
            return True
        silent = self.method in registry.METHODS and self.loads_weights is None
        silent |= self.backbone in registry.BACKBONES and self.declared_pretrained is None
        if silent and self._plugin_facts.loads_weights:
            return True
        return any(each and each.pretrained for each in (self.first_stage(), self.chooser))

    @property
    def why_pretrained(self) -> str:
        """For a config that is."""
        if self.holds_trunk:
            return f"{self.backbone} is pretrained"
        unsaid = "" if self.loads_weights else " (no seed changes them: see docs/plugins.md)"
        return f"{self.method} on {self.backbone} loads pretrained weights{unsaid}"

    @property
    def unfreezes(self) -> bool:
        """Whether this stage, or one before it, changes a pretrained trunk."""
        asked = self.holds_trunk and self.unfrozen_blocks
        return bool(asked and (self.trains or self.first_stage()))

    @property
    def has_weights_to_train(self) -> bool:
        if not self.holds_trunk or self.unfreezes or (self.from_timm and self.adapter_width):
            return True
        return self._plugin_facts.has_weights_to_train if self.runs_plugin else self.has_own_weights

    @property
    def trains_trunk_alone(self) -> bool:
        """Whether all that this stage trains learns at unfrozen_lr."""
        if self.classifies or not (self.steps and self.unfreezes):
            return False
        return not replace(self, unfrozen_blocks=0).has_weights_to_train

    @property
    def main_rate(self) -> float:
        """The rate that a report gives for this stage."""
        return self.unfrozen_lr if self.trains_trunk_alone else self.stage_lr

    @property
    def trains_on_a_bare_encoder(self) -> bool:
        """Whether a plugin's weights alone train. Ids say so, as earlier such trials did not."""
        bare = self.encoder_is_fixed and self.runs_plugin and not self.classifies
        return bare and self.steps > 0

    def check_plugins(self) -> None:
        """Refuses code that would not train a pretrained encoder as the options say."""
        for stage in (each for each in self.every_stage if each.holds_trunk and each.runs_plugin):
            if fault := stage._plugin_facts.fault:
                raise type(fault)(f"{stage.method}: {fault}")
            if stage.steps and not stage._plugin_facts.has_weights_to_train:
                raise Inapplicable(
                    f"{stage.method} has no weight to train on the frozen {stage.backbone}. "
                    "Set unfrozen_blocks."
                )

    @property
    def learns_from_classes(self) -> bool:
        """Whether this stage, or one before it, trains."""
        first = self.stage_before()
        return bool(self.steps or (first and first.learns_from_classes))

    @property
    def every_stage(self) -> "list[Config]":
        """Every stage up to this one, in the order in which they train."""
        before = filter(None, (self.stage_before(), self.teacher_stage()))
        return [*(x for each in before for x in each.for_training().every_stage), self]

    @property
    def awaits_epoch_images(self) -> bool:
        """Whether its length is unknown until the base images have been counted."""
        return not self.epoch_images and any(each.train_epochs for each in self.every_stage)

    @property
    def steps(self) -> int:
        """How many episodes this stage trains for, or in classification how many epochs."""
        if not self.trains:
            return 0
        if self.classifies:
            return self.epochs
        return self.train_episodes if self.has_weights_to_train else 0

    def first_stage(self) -> "Config | None":
        """The stage just before this one, whose weights it builds on. That may have one too."""
        return None

    def stage_before(self) -> "Config | None":
        """As `first_stage`, with the stage that learns the patches ahead of all the others."""
        first, chooser = self.first_stage(), self.chooser
        if first and first.teacher != self.teacher:
            first = replace(first, teacher=self.teacher)
        if not chooser:
            return first
        if not first:
            return chooser.choosing_stage()
        behind: Config = on_the_same_patches(first, chooser, options_of(Config))
        return behind

    def teacher_stage(self) -> Self | None:
        """The whole-image stage that teaches this one."""
        taught = self.teacher == "yes" and self.steps and not self.first_stage()
        return replace(self, **PLAIN) if taught else None

    def unread(self) -> set[str]:
        unread = set(options_of(EpisodeOptions)) if self.classifies else set()
        unread |= set() if self.trains else {"teacher"}
        unread |= set() if self.classifies and self.trains else {"epochs", "batch_size"}
        unread |= set() if self.timed == "yes" else {"other_load"}
        return super().unread() | unread | {"recipe"}

    def reads(self, name: str) -> bool:
        """Whether a user who sets that option is heeded, in any stage."""
        if name in ("method", "recipe") or (name in FOLLOWING and not self.classifies):
            return True
        stages = (each for each in self.every_stage if name in options_of(type(each)))
        return any(name not in stage.unread() for stage in stages)

    def _idle(self) -> set[str]:
        """Options that are in this stage's id, but have no weight to act on."""
        if self.steps:
            return {"lr"} if self.trains_trunk_alone else set()
        of_steps = {*options_of(OptimiserOptions), *options_of(AugmentationOptions), "teacher"}
        return of_steps | OF_TRAINING

    def depends_on(self, name: str) -> bool:
        """Whether it reads that option, and another value of it could give another result."""
        stages = [each for each in self.every_stage if name in options_of(type(each))]
        readers = [stage for stage in stages if name not in stage.unread()]
        return any(name not in each._idle() for each in readers) if readers else self.reads(name)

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

    def recorded(self, *roles: Role) -> dict[str, Value]:
        """As `values`, for a record of what was done: it makes no config again."""
        values = self.values(*roles)
        if self.learns_from_classes:
            return values
        none = {"train_episodes": 0, "train_epochs": None, "epochs": 0}
        return values | {name: none[name] for name in none if name in values}

    def departures(self) -> list[str]:
        """`key=value` for each option that is not at the paper's setting, in any stage."""
        unread = self.unread()
        own = [
            f"{name}={show(getattr(self, name))}"
            for name, declared in options_of(type(self)).items()
            if declared.spec.departs_at(getattr(self, name)) and name not in unread
        ]
        first = self.stage_before()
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

    backbone: BackboneName = redeclared(Config, "backbone", TIMM + DEFAULT_ENCODER)
    shrinkage: float = option(
        0.1,
        "the ridge's penalty; a larger one follows single examples less",
        least=1e-3,
        most=1e6,
        affects_pace=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.from_timm:
            raise Inapplicable(
                f"{self.method} trains nothing, so it needs a {TIMM} backbone, not {self.backbone}."
            )

    def unread(self) -> set[str]:
        return super().unread() | {"adapter_width", "pooling"}
