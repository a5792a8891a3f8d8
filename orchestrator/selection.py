"""The flags that choose a part of a sweep, shared by `sweep` and `report`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

import typer

from trainers.data.datasets import SYNTHETIC
from trainers.errors import Refusal, unknown
from trainers.methods import check_option_names, config_class
from trainers.options import Value, options_of, show, split_pairs

SweepArgument = Annotated[str | None, typer.Argument(metavar="NAME|FILE.yaml")]
SetFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        envvar="FEWSHOT_SET",
        metavar="KEY=VALUE",
        help="Override an option in every trial that has it. Repeatable.",
    ),
]
OnlyFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--only",
        envvar="FEWSHOT_ONLY",
        metavar="KEY=A,B",
        help="Keep part of the grid. Repeatable.",
    ),
]
SeedsFlag = Annotated[
    int | None,
    typer.Option(
        "--seeds",
        envvar="FEWSHOT_SEEDS",
        metavar="N",
        min=1,
        max=100,
        help="Seeds for each cell.",
        show_default="the budget's",
    ),
]


def canonical(key: str, text: str, methods: Iterable[str]) -> str:
    """One spelling for a value, so that 1e-3 and 0.001 are the same."""
    for method in sorted(methods):
        if declared := options_of(config_class(method)).get(key):
            return show(declared.read(text))
    return text.strip()


@dataclass(frozen=True)
class Filter:
    """Matches the evaluations that have each key, at one of its values."""

    wanted: dict[str, list[str]]

    @classmethod
    def read(cls, flag: str, pairs: Iterable[str], candidates: list[dict[str, Value]]) -> "Filter":
        """Refuses a value that matches nothing: it would otherwise shrink a table unnoticed."""
        given = split_pairs(pairs)
        methods = {show(options["method"]) for options in candidates}
        check_option_names(given, methods)
        wanted = {}
        for key, values in given.items():
            wanted[key] = [canonical(key, value, methods) for value in values.split(",")]
            present = {show(options[key]) for options in candidates if key in options}
            for value in wanted[key]:
                if value not in present:
                    remedy = str(unknown(key, value, present)).partition("'. ")[2]
                    if (key, present) == ("dataset", {SYNTHETIC}):
                        remedy = "The demo budget runs on synthetic data alone: add --data DIR."
                    raise Refusal(f"{flag} {key}={value} matches no trial. {remedy}")
        found = cls(wanted)
        if not any(map(found.matches, candidates)):
            raise Refusal(f"No trial matches every {flag} at once.")
        return found

    def matches(self, options: Mapping[str, Value]) -> bool:
        return all(key in options and show(options[key]) in self.wanted[key] for key in self.wanted)
