"""The figures that the papers report."""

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


def published_tables() -> set[tuple[str, ...]]:
    return {key[:2] for key in _figures()}


def published_figure(
    source: tuple[str, str] | None, row: str, config: Config, measure: str = "accuracy"
) -> str | None:
    """As the paper prints it, such as "78.6 ± 0.7". Times are in hours."""
    if not source or not (config.classifies or config.ways == PUBLISHED_WAYS):
        return None
    if config.crosses_domains or (config.tested_ways, config.tested_shots) != (
        config.ways,
        config.shots,
    ):
        return None
    shots = "" if config.classifies else str(config.shots)
    key = (*source, row, config.backbone, config.dataset, shots, METRICS.get(measure, measure))
    return _figures().get(key)


def citation(source: tuple[str, str] | None) -> str | None:
    papers = {row["paper"]: row["citation"] for row in _rows("papers.csv")}
    return f"{papers[source[0]]}, Table {source[1]}" if source else None
