"""Budgets: how long trials train, and so what their figures are good for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import search_spaces
from trainers.common.yaml_text import read_yaml
from trainers.config import Config
from trainers.data.datasets import dataset_kind
from trainers.errors import unknown
from trainers.methods import config_class, make_config
from trainers.options import Value, options_of, show
from trainers.training.prefetch import encoder_facts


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

    def resolve(self, given: Mapping[str, Value]) -> Config:
        """In turn: defaults, the data's image size, this budget, an encoder's own way, `given`."""
        given = {"method": self.method, **given}
        if self.dataset:
            given = {"dataset": self.dataset, **given}
        first = make_config(given)
        draft = first.values()
        preset: dict[str, Value] = {"image_size": dataset_kind(show(draft["dataset"])).image_size}
        preset |= self.options
        if first.pretrained:
            facts = encoder_facts(first.backbone)
            first.require_tokens(facts.has_tokens)
            preset |= facts.options
        for case in self.special_cases:
            if all(show(draft.get(key)) in values for key, values in case["when"].items()):
                preset |= case["options"]
        known = options_of(config_class(show(draft["method"])))
        return make_config({key: preset[key] for key in preset if key in known} | dict(given))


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
    )
