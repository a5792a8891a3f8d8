"""The options that put three patches in front of any classifier, and a teacher beside it.

The *chooser* is the method that `patches` names. Only its way of placing patches is used.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from trainers.common import registry
from trainers.config.declarations import Declarations
from trainers.errors import Refusal, unknown
from trainers.options import Role, option, options_of, show, split_pairs

WHOLE_IMAGE = "none"
PATCHES = 3
PLAIN: dict[str, Any] = {"patches": WHOLE_IMAGE, "patch_options": None, "teacher": "no"}
# They say which images the patches are cut from, or which trial this is.
OF_BOTH = {
    *("task", "dataset", "seed", "timed", "backbone", "image_size", "view", "resampling"),
    *PLAIN,
}
# A value may have commas of its own, as milestones does.
BETWEEN_PAIRS = re.compile(r"[\s,]+(?=\w+\s*=)")


def patch_side(image_size: int) -> int:
    return image_size // 3


@dataclass(frozen=True, kw_only=True)
class PatchOptions(Declarations):
    patches: str = option(
        WHOLE_IMAGE,
        "the method whose three patches are all that the classifier sees",
        omitted_at=WHOLE_IMAGE,
        searchable=False,
    )
    patch_options: str | None = option(
        None,
        "KEY=VALUE pairs for that method alone",
        omitted_at=None,
        searchable=False,
        takes_list=True,
    )
    teacher: Literal["no", "yes"] = option(
        "no",
        "its first stage also learns from the same stage on the whole image",
        omitted_at="no",
    )

    @property
    def on_patches(self) -> bool:
        return self.patches != WHOLE_IMAGE

    @property
    def explanation_kind(self) -> str | None:
        return "patches" if self.on_patches else self.explains_by

    @property
    def given_to_the_chooser(self) -> dict[str, str]:
        pairs = BETWEEN_PAIRS.split((self.patch_options or "").strip(", "))
        return split_pairs(filter(None, pairs))

    def unread(self) -> set[str]:
        unread = set() if self.on_patches else {"patch_options"}
        unread |= set() if self.explanation_kind else {"score_explanations"}
        return super().unread() | unread


def _may_differ(chooser: type) -> set[str]:
    declared = options_of(chooser)
    return {name for name in declared if declared[name].spec.role is Role.TRAINING} - OF_BOTH


def _usual(chooser: type, classifier: PatchOptions, shared: Collection[str]) -> dict[str, Any]:
    """The chooser's options where patch_options is silent."""
    defaults = {name: declared.default for name, declared in options_of(chooser).items()}
    followed = {name: getattr(classifier, name) for name in shared}
    return defaults | followed | PLAIN


def chooser_of(classifier: PatchOptions, shared: Collection[str]) -> Any:
    """Its config. `shared` are the options that every method has."""
    name, own = classifier.patches, classifier.given_to_the_chooser
    if name not in registry.method_names() or registry.config_of(name).explains_by != "patches":
        able = registry.methods_that(lambda method: method.explains_by == "patches")
        raise unknown("patches", name, [WHOLE_IMAGE, *able])
    chooser = registry.config_of(name)
    for key in sorted(own.keys() - _may_differ(chooser)):
        if key in options_of(chooser):
            raise Refusal(f"{key} cannot be {name}'s alone. Set it outside patch_options.")
        raise unknown(f"option of {name}", key, _may_differ(chooser))
    return chooser(**_usual(chooser, classifier, shared) | own).for_training()


def _with_pairs(classifier: Any, own: Mapping[str, str]) -> Any:
    pairs = " ".join(f"{name}={own[name]}" for name in own)
    return replace(classifier, patch_options=pairs or None)


def passed_on(classifier: Any, options: Mapping[str, str], shared: Collection[str]) -> Any:
    """With those of `options` that are its chooser's own, and that bear on where it cuts."""
    chooser, given = registry.config_of(classifier.patches), classifier.given_to_the_chooser
    own = {
        name: options[name] for name in sorted(_may_differ(chooser) & options.keys() - {*shared})
    }
    tried = chooser_of(_with_pairs(classifier, given | own), shared)
    own = {name: own[name] for name in own if moves_the_patches(tried, name, shared)}
    return _with_pairs(classifier, given | own) if own else classifier


def on_the_same_patches(stage: Any, chooser: Any, shared: Collection[str]) -> Any:
    """An earlier stage of the classifier, whose own ways or length must not reach the chooser."""
    usual = _usual(type(chooser), stage, shared)
    own = (x for x in sorted(_may_differ(type(chooser))) if getattr(chooser, x) != usual[x])
    pairs = {name: show(getattr(chooser, name)) for name in own}
    return _with_pairs(replace(stage, patches=chooser.method, patch_options=None), pairs)


def moves_the_patches(chooser: Any, name: str, shared: Collection[str]) -> bool:
    """Whether that option of a chooser has any bearing on where it cuts."""
    if (stage := chooser.choosing_stage()) is None:
        return name not in shared and bool(chooser.reads(name))
    if name in options_of(type(stage)):
        return bool(stage.reads(name) and getattr(stage, name) == getattr(chooser, name))
    usual = replace(chooser, **{name: options_of(type(chooser))[name].default})
    return bool(usual == chooser or usual.choosing_stage() != stage)
