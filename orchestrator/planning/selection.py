"""Choosing a part of a sweep by its options, as `--only`, `--redo` and a claim's `where` do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from trainers.common.registry import method_names
from trainers.data.datasets import DATA_OPTIONS, is_synthetic
from trainers.errors import Refusal, hint, unknown
from trainers.methods import check_option_names, config_class
from trainers.options import AUTO, Value, options_of, show, spelled, split_pairs


def canonical(key: str, text: str, methods: Iterable[str]) -> str:
    """One spelling for a value, so that 1e-3 and 0.001 are the same."""
    for method in sorted(methods):
        if declared := options_of(config_class(method)).get(key):
            return show(declared.read(text))
    return text.strip()


def check_keys(keys: Iterable[str], candidates: list[dict[str, Value]]) -> None:
    """Refuses an option that no candidate's method has."""
    present = {key for options in candidates for key in options}
    methods = {show(options["method"]) for options in candidates}
    for key in (key for key in keys if key not in present):
        if not methods <= set(method_names()):
            raise unknown("option", key, present)
        check_option_names([key], methods)


@dataclass(frozen=True)
class Filter:
    """Matches the evaluations that have each key, at one of its values."""

    wanted: dict[str, list[str]]

    @classmethod
    def read(cls, flag: str, pairs: Iterable[str], candidates: list[dict[str, Value]]) -> "Filter":
        found = cls.of(pairs)
        found.check(flag, candidates)
        return found

    @classmethod
    def of(cls, pairs: Iterable[str]) -> "Filter":
        return cls({key: values.split(",") for key, values in split_pairs(pairs).items()})

    def check(self, flag: str, candidates: list[dict[str, Value]]) -> None:
        """Refuses a value that matches nothing: it would otherwise shrink a table unnoticed."""
        check_keys(self.wanted, candidates)
        for key, values in self.wanted.items():
            present = {spelled(options[key]) for options in candidates if key in options}
            for value in map(spelled, values):
                if value not in present:
                    remedy = hint(value, present)
                    if key in DATA_OPTIONS and all(map(is_synthetic, present - {AUTO})):
                        remedy = "The demo budget runs on synthetic data alone: add --data DIR."
                    raise Refusal(f"{flag} {key}={value} matches no trial. {remedy}")
        if not any(map(self.matches, candidates)):
            raise Refusal(f"No trial matches every {flag} at once.")

    def matches(self, options: Mapping[str, Value]) -> bool:
        return all(
            key in options and spelled(options[key]) in map(spelled, values)
            for key, values in self.wanted.items()
        )

    def rules_out(self, some_options: Mapping[str, Value]) -> bool:
        """Whatever the other options may be."""
        known = {key: values for key, values in self.wanted.items() if key in some_options}
        return not Filter(known).matches(some_options)
