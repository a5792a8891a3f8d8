"""Plots as positions in percent, which the page draws at whatever width it has."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orchestrator.rendering.table_formats import cell_text
from orchestrator.tables.aggregate import Figure, Table

MOST_INTERVALS = 5


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def around(cls, values: Iterable[float]) -> "Axis":
        low, *_, high = sorted([*values] * 2)
        # Rounded, since equal values may differ in their last digits.
        least_step = (round(high - low, 6) or round(abs(high) / 10, 6) or 1) / (MOST_INTERVALS - 1)
        power = 10 ** math.floor(math.log10(least_step))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= least_step)
        first = math.floor(low / step)
        last = max(first + 1, math.ceil(high / step))
        return cls([round(count * step, 10) for count in range(first, last + 1)])

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class Dot:
    label: str
    text: str
    mean: float
    ci95: float
    published: float | None
    # The interval over classes too, or 0.
    wide: float = 0


@dataclass(frozen=True)
class DotPlot:
    title: str
    axis: Axis
    dots: list[Dot]


@dataclass(frozen=True)
class CurvePlot:
    title: str
    unit: str
    # Steps and validation accuracies, by row.
    curves: dict[str, list[tuple[int, float]]]

    @property
    def axes(self) -> tuple[Axis, Axis]:
        steps, accuracies = zip(*(x for curve in self.curves.values() for x in curve), strict=True)
        return Axis.around([0, *steps]), Axis.around(accuracies)


def _dot(figure: Figure) -> Dot | None:
    mean, ci95 = figure.estimate
    if mean is None:
        return None
    # Published times are hours on other hardware, which no axis could share with ours.
    published = figure.published if figure.measure == "accuracy" else None
    paper = float(published.partition(" ± ")[0]) if published else None
    return Dot(figure.row, cell_text(figure), mean, ci95 or 0, paper, figure.ci95_classes or 0)


def dot_plots(table: Table) -> Iterator[DotPlot]:
    """One for each column that has something to compare."""
    columns: dict[str, list[Dot]] = {}
    for figure in table.figures:
        if dot := _dot(figure):
            columns.setdefault(figure.column, []).append(dot)
    for column, dots in columns.items():
        published = [dot.published for dot in dots if dot.published is not None]
        if len(dots) + len(published) > 1:
            ends = [dot.mean + side * max(dot.ci95, dot.wide) for dot in dots for side in (-1, 1)]
            yield DotPlot(column, Axis.around(ends + published), dots)
