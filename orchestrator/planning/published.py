"""The figures that others have published."""

import csv
from functools import cache

import search_spaces
from trainers.config import Config

PUBLISHED_WAYS = 5
METRICS = {"accuracy": "accuracy", "training": "train_hours", "testing": "test_hours"}


def _rows(name: str) -> list[dict[str, str]]:
    with (search_spaces.ROOT / name).open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@cache
def _figures() -> dict[tuple[str, ...], str]:
    key = ("paper", "table", "row", "backbone", "dataset", "shots", "metric")
    figures = {}
    for row in _rows("published.csv"):
        numbers = filter(None, (row["value"], row["plus_minus"]))
        figures[tuple(row[name] for name in key)] = " ± ".join(numbers)
    return figures


@cache
def _papers() -> dict[str, dict[str, str]]:
    return {row["paper"]: row for row in _rows("papers.csv")}


def takes_its_recipe(source: tuple[str, str], config: Config) -> bool:
    """Whether it trains by a recipe that stands for that source's own."""
    return config.recipe in _papers()[source[0]]["recipes"].split()


def published_tables() -> set[tuple[str, ...]]:
    return {key[:2] for key in _figures()}


def published_figure(
    source: tuple[str, str] | None, row: str, config: Config, benchmark: str, measure: str
) -> str | None:
    """As the paper prints it, such as "78.6 ± 0.7". Times are in hours.

    `benchmark` is the data set that the images really are.
    """
    if not source or config.crosses_domains or config.is_unpublished(config.values()):
        return None
    tested = config.tested_ways, config.tested_shots
    # A source's own recipe may train on other episodes than it is tested on.
    trained_alike = takes_its_recipe(source, config) or tested == (config.ways, config.shots)
    if not (config.classifies or (config.tested_ways == PUBLISHED_WAYS and trained_alike)):
        return None
    shots = "" if config.classifies else str(config.tested_shots)
    key = (*source, row, config.backbone, benchmark, shots, METRICS.get(measure, measure))
    return _figures().get(key)


def citation(source: tuple[str, str] | None) -> str | None:
    if not source:
        return None
    paper, table = source
    cited = _papers()[paper]["citation"]
    return f"{cited}, Table {table}" if table.isdigit() else f"{cited}, {table}"
