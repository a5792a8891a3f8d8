"""A cell's search: the combinations in its ranges, and the trial that each stands for."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from functools import cached_property
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from orchestrator.manifest import Tuning
from orchestrator.planning.limits import MAX_TRIALS
from orchestrator.planning.ranges import Space, corners, ends_of, in_words
from orchestrator.planning.sweep_file import TableSpec
from orchestrator.planning.sweep_schema import Interval
from trainers.common.digests import digest
from trainers.config.episodes import TESTED
from trainers.data.catalog import Catalog
from trainers.errors import Refusal
from trainers.options import Value, show
from trainers.storage.identity import Evaluation
from trainers.training.budgets import Budget

DIGITS = 3
# Ranges with more combinations are sampled, and not listed.
MOST_LISTED = 2 * MAX_TRIALS
# A search never tests, and its trials share the machine.
UNTESTED: dict[str, Any] = dict.fromkeys(TESTED) | {"test_episodes": 2, "test_queries": 1}
UNTESTED |= {"timed": "no", "score_explanations": "no"}

# Values as Optuna holds them: numbers, and choices as text.
Point = dict[str, Any]


@dataclass(frozen=True)
class Search:
    spec: TableSpec
    space: Space
    budget: Budget
    catalogs: Mapping[str, Catalog]
    _ids: dict[str, str | None] = field(default_factory=dict, init=False, compare=False)

    @property
    def table(self) -> str:
        return self.spec.name

    @property
    def trials(self) -> int:
        return self.space.trials

    @property
    def name(self) -> str:
        row, column = self.space.row, self.space.column
        return row if column == "accuracy" else f"{row}, {column}"

    def _evaluation(self, options: Mapping[str, str]) -> Evaluation:
        config = self.budget.resolve({**self.space.given, **options})
        return Evaluation.on(replace(config, **UNTESTED), self.catalogs)

    @cached_property
    def usual(self) -> Evaluation:
        """With nothing searched."""
        return self._evaluation({})

    @cached_property
    def at_the_ends(self) -> dict[str, list[list[Evaluation]]]:
        """Each option at its ends or choices, with the others at their first or their last."""
        ends = ends_of(self.usual.config.method, self.space.ranges)
        return {
            name: [[self._evaluation(x | {name: value}) for value in values] for x in corners(ends)]
            for name, values in ends.items()
        }

    @cached_property
    def study(self) -> str:
        """Names all that its scores mean: the ranges, the other options, the data and the code."""
        ranges = {name: repr(each) for name, each in self.distributions.items()}
        ids = {name: [[x.id for x in xs] for xs in both] for name, both in self.at_the_ends.items()}
        return digest([ranges, ids])

    @property
    def key(self) -> tuple[str, int]:
        """Searches that agree on it have one winner."""
        return self.study, self.trials

    @cached_property
    def distributions(self) -> dict[str, BaseDistribution]:
        found: dict[str, BaseDistribution] = {}
        for name, span in self.space.ranges.items():
            if not isinstance(span, Interval):
                found[name] = CategoricalDistribution(span)
            elif isinstance(getattr(self.at_the_ends[name][0][0].config, name), int):
                found[name] = IntDistribution(int(span.min), int(span.max), span.scale == "log")
            else:
                found[name] = FloatDistribution(span.min, span.max, span.scale == "log")
        return found

    @property
    def awaited(self) -> Tuning:
        """What a manifest says of it before it has run."""
        ranges = {name: in_words(span) for name, span in self.space.ranges.items()}
        return Tuning(self.study, ranges, self.trials)

    @cached_property
    def usual_point(self) -> Point:
        """Each option's unsearched value, where its range holds that."""
        point: Point = {}
        for name, span in self.space.ranges.items():
            value = getattr(self.usual.config, name)
            if not isinstance(span, Interval):
                point |= {name: show(value)} if show(value) in span else {}
            elif isinstance(value, int | float) and span.min <= value <= span.max:
                point[name] = value
        return point

    def rounded(self, point: Point) -> Point:
        """So that a winner is one that a person would write."""
        point = {name: point[name] for name in self.distributions}
        for name, each in self.distributions.items():
            usual = self.usual_point.get(name)
            if isinstance(each, FloatDistribution) and point[name] not in (
                usual,
                each.low,
                each.high,
            ):
                point[name] = min(max(float(f"{point[name]:.{DIGITS}g}"), each.low), each.high)
        return point

    def options_at(self, point: Point) -> dict[str, str]:
        return {name: show(value) for name, value in self.rounded(point).items()}

    def evaluation_at(self, point: Point) -> Evaluation:
        return self._evaluation(self.options_at(point))

    def id_at(self, point: Point) -> str | None:
        """The same for points that differ only in what is not read. None if it cannot run."""
        if (key := repr(self.options_at(point))) not in self._ids:
            try:
                self._ids[key] = self.evaluation_at(point).id
            except Refusal:
                self._ids[key] = None
        return self._ids[key]

    def _values(self, name: str) -> Sequence[Value]:
        """All that an option can be rounded to, or of too many an even spread."""
        each = self.distributions[name]
        if isinstance(each, CategoricalDistribution):
            return each.choices
        if isinstance(each, IntDistribution):
            return range(each.low, each.high + 1, max(1, (each.high - each.low) // MOST_LISTED))
        assert isinstance(each, FloatDistribution)
        values, value = {self.usual_point.get(name, each.low), each.high}, Decimal(show(each.low))
        for _ in range(MOST_LISTED):
            if float(value) >= each.high:
                return sorted(values)
            values.add(float(value))
            value = Context(DIGITS).next_plus(value)
        return [each.low + (each.high - each.low) * n / MOST_LISTED for n in range(MOST_LISTED)]

    def every_point(self) -> Iterator[Point]:
        """In a fixed random order. Of ranges that are too wide to list, a large sample."""
        axes, rng = list(map(self._values, self.distributions)), random.Random(0)
        size = math.prod(map(len, axes))
        numbers = (
            rng.sample(range(size), size)
            if size <= MOST_LISTED
            else (rng.randrange(size) for _ in range(MOST_LISTED))
        )
        for number in numbers:
            point = {}
            for name, values in zip(self.distributions, axes, strict=True):
                number, at = divmod(number, len(values))
                point[name] = values[at]
            yield point

    @cached_property
    def room(self) -> int:
        """How many distinct combinations there are, counted only to one more than `trials`."""
        ids = set[str]()
        for each in itertools.takewhile(lambda _: len(ids) <= self.trials, self.every_point()):
            ids.update(filter(None, [self.id_at(each)]))
        return len(ids)

    @property
    def size(self) -> int:
        return min(self.trials, self.room)
