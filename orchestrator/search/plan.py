"""From a search's file and flags to its checked ranges, and from a point in them to a trial."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_origin

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from orchestrator.planning.plan import Plan, load_plugins
from orchestrator.planning.sweep_file import Sweep
from orchestrator.planning.sweep_schema import Interval, Range
from trainers.common.digests import digest
from trainers.config.episodes import TESTED
from trainers.errors import Refusal
from trainers.methods import check_option_names, config_class
from trainers.options import Option, Value, options_of, show, split_pairs
from trainers.storage.identity import Evaluation
from trainers.training.budgets import Budget

DIGITS = 3


@dataclass(frozen=True)
class Search:
    sweep: Sweep
    planned: Callable[[Sweep], Plan]
    # Of the trial with nothing searched.
    plan: Plan
    distributions: dict[str, BaseDistribution]
    trials: int

    @property
    def usual(self) -> Evaluation:
        return self.plan.evaluations[0]

    @cached_property
    def study_name(self) -> str:
        """Optuna reuses any study of the same name, so the name covers all that its scores mean."""
        ranges = {name: repr(each) for name, each in self.distributions.items()}
        return f"{self.sweep.name}-{digest([ranges, self.ids_at_the_ends])}"

    @cached_property
    def ids_at_the_ends(self) -> dict[str, list[list[str]]]:
        """For each option, the ids at its ends or choices, with the others at their first or last.

        They cover whatever the data, the code and the unsearched options do to any trial.
        """
        ends = {name: _ends(each) for name, each in self.distributions.items()}
        # The test is nothing to a search.
        untested: dict[str, Any] = {"test_episodes": 2, "test_queries": 1} | dict.fromkeys(TESTED)
        usual = replace(self.usual.config, **untested)

        def id_at(corner: int, changed: dict[str, Any]) -> str:
            options = {name: values[corner] for name, values in ends.items()} | changed
            return Evaluation(replace(usual, **options), self.usual.fingerprint).id

        return {
            name: [[id_at(corner, {name: value}) for value in values] for corner in (0, -1)]
            for name, values in ends.items()
        }

    def usual_point(self) -> dict[str, Value]:
        """Each option's unsearched value, where its range holds that."""
        point: dict[str, Value] = {}
        for name, each in self.distributions.items():
            value = getattr(self.usual.config, name)
            if isinstance(each, CategoricalDistribution):
                point |= {name: show(value)} if show(value) in each.choices else {}
            elif isinstance(each, IntDistribution | FloatDistribution) and value is not None:
                point |= {name: value} if each.low <= value <= each.high else {}
        return point

    @cached_property
    def grid(self) -> list[dict[str, Value]]:
        """Every point, if there are only choices and trials enough. Draws would repeat some."""
        spans = self.distributions.values()
        choices = [_ends(each) for each in spans if isinstance(each, CategoricalDistribution)]
        if len(choices) < len(spans) or math.prod(map(len, choices)) > self.trials:
            return []
        points = [
            dict(zip(self.distributions, x, strict=True)) for x in itertools.product(*choices)
        ]
        usual = self.usual_point().items()
        return sorted(points, key=lambda point: not usual <= point.items())

    def options_at(self, point: Mapping[str, Value]) -> dict[str, str]:
        """Rounded, so that the winner's file is one that a person would write."""
        options = {}
        for name, each in self.distributions.items():
            value = point[name]
            if isinstance(each, FloatDistribution) and value != getattr(self.usual.config, name):
                value = min(max(float(f"{value:.{DIGITS}g}"), each.low), each.high)
            options[name] = show(value)
        return options

    def evaluation_at(self, point: Mapping[str, Value]) -> Evaluation:
        changes: dict[str, Any] = dict(self.options_at(point))
        return replace(self.usual, config=replace(self.usual.config, **changes))


def _ends(span: BaseDistribution) -> list[Any]:
    if isinstance(span, CategoricalDistribution):
        return list(span.choices)
    assert isinstance(span, IntDistribution | FloatDistribution)
    return [span.low, span.high]


def _distribution(option: Option, span: Range) -> BaseDistribution:
    if not isinstance(span, Interval):
        return CategoricalDistribution(list(dict.fromkeys(show(option.read(x)) for x in span)))
    if get_origin(option.kind) is Literal:
        raise Refusal(f"{option.name} is not a number. Give a list of choices.")
    low, high = option.read(span.min), option.read(span.max)
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, span.scale == "log")
    return FloatDistribution(span.min, span.max, span.scale == "log")


def plan_search(
    sweep: Sweep,
    budget: Budget,
    planned: Callable[[Sweep], Plan],
    overrides: Sequence[str],
    trials: int | None,
) -> Search:
    assert sweep.space
    load_plugins(sweep)
    pinned = split_pairs(overrides)
    method = (sweep.tables[0].options | pinned).get("method", budget.method)
    ranges = {name: span for name, span in sweep.space.ranges.items() if name not in pinned}
    if not ranges:
        raise Refusal(f"--set pins every range of {sweep.name}, so there is nothing to search.")
    try:
        check_option_names(ranges, [method])
        declared = options_of(config_class(method))
        for name in ranges:
            if name == "method" or not declared[name].spec.searchable:
                raise Refusal(
                    f"{name} cannot be searched. Set it under options, or compare it under rows."
                )
        distributions = {name: _distribution(declared[name], ranges[name]) for name in ranges}
    except Refusal as refusal:
        raise Refusal(f"{sweep.name}: ranges: {refusal}") from refusal
    search = Search(sweep, planned, planned(sweep), distributions, trials or sweep.space.trials)
    if search.usual.config.timed == "yes":
        raise Refusal("A search's trials share the machine. Leave timed alone.")
    if search.usual.config.test_classes == "all":
        raise Refusal(
            "With test_classes=all, a search would tune on the test's photos. Leave it out."
        )
    for name, corners in search.ids_at_the_ends.items():
        if all(len(ids) > 1 and len(set(ids)) == 1 for ids in corners):
            raise Refusal(f"With these options {method} does not read {name}. Remove its range.")
    return replace(search, trials=len(search.grid) or search.trials)
