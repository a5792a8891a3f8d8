"""Budgets: how long trials train, and so what their figures are good for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import search_spaces
from trainers.common.digests import pinned
from trainers.common.yaml_text import read_yaml
from trainers.config import Config
from trainers.config.encoder import ALL_BLOCKS, require_blocks
from trainers.config.episodes import tested
from trainers.data.datasets import dataset_kind
from trainers.device.survey import survey
from trainers.errors import Inapplicable, Refusal, unknown
from trainers.methods import config_class, make_config, require_read
from trainers.options import AUTO, Value, options_of, show
from trainers.recipes import load_recipe, shipped_recipes
from trainers.training.encoder_facts import block_count, encoder_facts

LENGTHS = {"train_episodes", "train_epochs"}


def settled(given: Mapping[str, Value]) -> dict[str, Value]:
    """With what this machine decides filled in, so that an id and a record name what was used."""
    values, text = dict(given), {key: show(value).strip() for key, value in given.items()}
    if text.get("precision") == AUTO:
        values["precision"] = survey().best_precision(text.get("device", AUTO))
    if text.get("init", AUTO) not in ("", AUTO):
        values["init"] = pinned(text["init"])
    return values


@dataclass(frozen=True)
class Budget:
    name: str
    seeds: int
    # For a trial that names none.
    method: str
    # The data set that stands in for every other, unless the command line names one.
    dataset: str | None
    options: dict[str, str]
    special_cases: list[dict[str, Any]]
    # Likewise, for a trial that names a test_dataset.
    test_dataset: str | None = None
    # Whether it trains as long as the papers do, and so as long as a recipe says.
    full_length: bool = False

    def from_recipe(self, given: Mapping[str, Value]) -> dict[str, str]:
        """What the recipe that `given` names would set, if `given` did not."""
        if (name := show(given.get("recipe"))) == AUTO:
            return {}
        known = options_of(config_class(method := show(given.get("method", self.method))))
        values = {key: each.default for key, each in known.items()} | {"method": method, **given}
        recipe, at_full_length = load_recipe(name), self.full_length and not LENGTHS & given.keys()
        # A case may ask for what the recipe itself sets, such as the backbone.
        values = values | recipe.options_for(values, at_full_length) | dict(given)
        return recipe.options_for(values | tested(values), at_full_length)

    def by_its_recipe(self, given: Mapping[str, Value]) -> Config:
        """As `resolve`, with the recipe's options in place of those that `given` overrides."""
        recipe = self.from_recipe(given)
        return self.resolve({key: given[key] for key in given if key not in recipe})

    def require_recipes_read(self, uses: Iterable[tuple[dict[str, str], list[Config]]]) -> None:
        """Refuses an option of a user's recipe that every config which it reaches would ignore.

        A use is the options that were given, and the configs that were made of them.
        """
        reached: dict[tuple[str, str], list[Config]] = defaultdict(list)
        for given, configs in uses:
            if (name := show(given.get("recipe"))) not in (AUTO, *shipped_recipes()):
                # Overriding its optimiser is no fault of the recipe's momentum.
                with suppress(Inapplicable):
                    configs = [*configs, self.by_its_recipe(given)]
                for key in self.from_recipe(given):
                    reached[name, key] += configs
        for (name, key), readers in reached.items():
            try:
                require_read(key, readers)
            except Refusal as refusal:
                raise Refusal(f"{name}: {refusal}") from refusal

    def resolve(self, given: Mapping[str, Value]) -> Config:
        """In turn: defaults, the data's image size, this budget, an encoder's own way, a recipe,
        and `given`."""
        given = {"method": self.method, **given}
        if self.dataset:
            given = {"dataset": self.dataset, **given}
        given = settled({**self.from_recipe(given), **given})
        first = make_config(given)
        draft = first.values()
        preset: dict[str, Value] = {"image_size": dataset_kind(show(draft["dataset"])).image_size}
        preset |= self.options
        if first.from_timm:
            facts = encoder_facts(first.backbone)
            first.require_tokens(facts.has_tokens)
            if first.unfreezes and first.unfrozen_blocks != ALL_BLOCKS:
                require_blocks(first.backbone, block_count(first.backbone), first.unfrozen_blocks)
            preset |= facts.options
            given["backbone"] = facts.backbone
        for case in self.special_cases:
            if all(show(draft.get(key)) in values for key, values in case["when"].items()):
                preset |= case["options"]
        known = options_of(config_class(show(draft["method"])))
        config = make_config({key: preset[key] for key in preset if key in known} | dict(given))
        if config.on_patches:
            recipe = self.from_recipe(given | {"method": config.patches})
            config = config.passing_on(recipe | config.given_to_the_chooser)
        config.check_plugins()
        config.check_patch_options()
        return config


@cache
def load_budget(name: str | None, has_data: bool = False) -> Budget:
    name = name or ("quick" if has_data else "demo")
    budgets = read_yaml(search_spaces.ROOT / "budgets.yaml")
    if name not in budgets:
        raise unknown("budget", name, budgets)
    budget = budgets[name]
    return Budget(
        name,
        int(budget["seeds"]),
        budget["method"],
        budget.get("dataset"),
        budget["options"],
        budget.get("special_cases", []),
        budget.get("test_dataset"),
        budget.get("full_length") == "yes",
    )
