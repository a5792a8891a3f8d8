"""Which of a file's ranges reach a cell. It reads no data, and needs no Optuna."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, get_origin

from orchestrator.planning.sweep_schema import Interval, Range
from trainers.config import Config
from trainers.errors import Refusal
from trainers.methods import check_option_names, config_class
from trainers.options import Option, options_of, show
from trainers.training.budgets import Budget


@dataclass(frozen=True)
class Space:
    """What the search of one cell draws from."""

    row: str
    column: str
    # That cell's options, which say where the search starts.
    given: dict[str, str]
    ranges: dict[str, Range]
    trials: int


@dataclass(frozen=True)
class Reach:
    """The ranges that a cell reads, and its configs at their ends."""

    ranges: dict[str, Range]
    extremes: list[Config]


def _ends(option: Option, span: Range) -> list[str]:
    if not isinstance(span, Interval):
        return list(dict.fromkeys(show(option.read(each)) for each in span))
    ends = [] if get_origin(option.kind) is Literal else [span.min, span.max]
    if not (values := [x for x in map(option.read, ends) if type(x) in (int, float)]):
        raise Refusal(f"{option.name} is not a number. Give a list of choices.")
    return list(map(show, values))


def ends_of(method: str, ranges: Mapping[str, Range]) -> dict[str, list[str]]:
    """The two ends, or all the choices, of each range that the method has an option for."""
    declared = options_of(config_class(method))
    return {name: _ends(declared[name], ranges[name]) for name in ranges if name in declared}


def corners(ends: Mapping[str, list[str]]) -> list[dict[str, str]]:
    """Every option at its first value, and every option at its last."""
    return [{name: values[at] for name, values in ends.items()} for at in (0, -1)]


def _varied(
    ends: Mapping[str, list[str]], starts: list[dict[str, str]]
) -> Iterator[dict[str, str]]:
    return (start | {name: value} for start in starts for name in ends for value in ends[name])


def reach(budget: Budget, given: dict[str, str], ranges: Mapping[str, Range]) -> Reach:
    """An option counts as read if it is so at some end of the other ranges."""
    ends, read = ends_of(given["method"], ranges), set[str]()
    for point in ({}, *_varied(ends, [{}, *corners(ends)])) if ends else ():
        with suppress(Refusal):
            read |= set(filter(budget.resolve(given | point).depends_on, ends))
    ends = {name: ends[name] for name in ends if name in read}
    return Reach(
        {name: ranges[name] if isinstance(ranges[name], Interval) else ends[name] for name in ends},
        [budget.resolve(given | point) for point in _varied(ends, corners(ends))],
    )


def check_searchable(names: Iterable[str], methods: set[str]) -> None:
    check_option_names(names := list(names), methods)
    for name in names:
        declared = (options_of(config_class(method)).get(name) for method in methods)
        if name == "method" or not all(each.spec.searchable for each in declared if each):
            raise Refusal(
                f"{name} cannot be searched. Set it under options, or compare it under rows."
            )


def in_words(span: Range) -> str:
    if not isinstance(span, Interval):
        return " or ".join(span)
    return f"{show(span.min)} to {show(span.max)}{' (log)' * (span.scale == 'log')}"
