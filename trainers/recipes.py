"""Recipes: named sets of options, each with the source that it follows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import search_spaces
from trainers.common.registry import method_names
from trainers.common.yaml_text import SUFFIXES, read_yaml
from trainers.errors import Refusal, unknown
from trainers.methods import check_option_names
from trainers.options import Value, spelled

RECIPE_FORMAT = 1
SHIPPED = search_spaces.ROOT / "recipes"
CASE_KEYS = ("when", "options", "full_length")
KEYS = ("version", "source", "differs", "options", "full_length", "special_cases")
# They say what a row is, and a recipe only how it trains.
OF_THE_ROW = ("method", "dataset", "test_dataset", "recipe")


@dataclass(frozen=True)
class Case:
    when: dict[str, list[str]]
    options: dict[str, str]
    # For the full budget alone. The others keep their own, shorter lengths.
    full_length: dict[str, str]

    def holds_for(self, values: Mapping[str, Value]) -> bool:
        return all(
            key in values and spelled(values[key]) in map(spelled, wanted)
            for key, wanted in self.when.items()
        )


@dataclass(frozen=True)
class Recipe:
    name: str
    source: str
    # What the source does that no option can.
    differs: str
    # In the order in which they apply. The first is for every trial.
    cases: list[Case]

    def options_for(self, values: Mapping[str, Value], at_full_length: bool) -> dict[str, str]:
        """Those that the method of `values` has."""
        found: dict[str, str] = {}
        for case in (each for each in self.cases if each.holds_for(values)):
            found |= case.options | (case.full_length if at_full_length else {})
        return {key: found[key] for key in found if key in values}


def _mapping(content: Any, place: str, keys: tuple[str, ...] | None = None) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise Refusal(f"{place} must hold `key: value` pairs.")
    for key in content if keys else ():
        if key not in (keys or ()):
            raise unknown("key", key, keys or ())
    return content


def _texts(content: Any, place: str) -> list[str]:
    texts = content if isinstance(content, list) else [content]
    if not (texts and all(isinstance(each, str) for each in texts)):
        raise Refusal(f"{place} must be one value, or a list of values.")
    return [" ".join(each.split()) for each in texts]


def _case(content: dict[str, Any]) -> Case:
    when, options, full_length = (
        {key: _texts(value, key) for key, value in _mapping(content.get(part, {}), part).items()}
        for part in CASE_KEYS
    )
    check_option_names([*when, *options, *full_length], method_names())
    for key in (key for key in OF_THE_ROW if key in options | full_length):
        raise Refusal(f"a recipe cannot set {key}. Set it where the recipe is used.")
    return Case(when, *({k: ",".join(x[k]) for k in x} for x in (options, full_length)))


def _recipe(name: str, content: Any) -> Recipe:
    content = _mapping(content, "a recipe", KEYS)
    if content.get("version", str(RECIPE_FORMAT)) != str(RECIPE_FORMAT):
        raise Refusal(f"version is not one that opens: this release reads {RECIPE_FORMAT}.")
    source, differs = (" ".join(_texts(content.get(x, ""), x)) for x in ("source", "differs"))
    if not source:
        raise Refusal("source is missing. Say whose recipe it is, such as a paper's.")
    if not isinstance(special := content.get("special_cases", []), list):
        raise Refusal("special_cases must be a list.")
    cases = [content, *(_mapping(each, "a special case", CASE_KEYS) for each in special)]
    return Recipe(name, source, differs, list(map(_case, cases)))


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


@cache
def _shipped(name: str) -> Recipe:
    if name not in shipped_recipes():
        raise unknown("recipe", name, shipped_recipes())
    return _recipe(name, read_yaml(SHIPPED / f"{name}.yaml"))


def load_recipe(name: str) -> Recipe:
    """A shipped one by its name, or a user's by its file's."""
    if not name.lower().endswith(SUFFIXES):
        return _shipped(name)
    content = read_yaml(Path(name))
    try:
        return _recipe(Path(name).name, content)
    except Refusal as refusal:
        raise Refusal(f"{name}: {refusal}") from refusal
