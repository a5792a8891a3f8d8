"""What a table's accuracies follow: the shots, each ablated option, and the training time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from orchestrator.manifest import Cell, TableManifest
from orchestrator.tables.aggregate import Figure, Table
from orchestrator.tables.verdicts import Records
from trainers.config.episodes import TESTED
from trainers.options import Value, show

TIME = "training-time"
# Their values are the table's subjects, and not an ablation.
SUBJECTS = {"method", "dataset", "training-dataset", "backbone", "task", "seed", "init"}
# A budget may train longer for fewer shots.
LENGTH = {"train_episodes", "val_every"}
MOST_PANELS = 12


class Mark(NamedTuple):
    value: Value
    accuracy: float
    ci95: float


@dataclass(frozen=True)
class Trend:
    # An option, or TIME.
    against: str
    # By the panel's title, then by the line's label.
    panels: dict[str, dict[str, list[Mark]]]


def _label(figure: Figure) -> str:
    return figure.row + figure.marks


def _data(table: TableManifest, cell: Cell) -> str:
    return " to ".join(table.data[name].title for name in cell.datasets)


def _options(cell: Cell, apart: list[str]) -> dict[str, Value]:
    """`shots` and the like are the test's. For those in `apart`, the training's are kept too."""
    # A search's winners differ by chance, and are no ablation.
    left_out = {*TESTED, *(cell.tuning.ranges if cell.tuning else ())}
    own = {key: value for key, value in cell.tested.items() if key not in left_out}
    return own | {f"training-{key}": cell.options[key] for key in apart}


def _trend(
    table: TableManifest, done: list[tuple[Cell, Figure]], key: str, apart: list[str]
) -> Trend:
    """A line joins the cells of a row, or of a column, that differ in `key` alone."""
    free = {key, *(LENGTH if key.endswith("shots") else ())}
    groups = defaultdict(list)
    for cell, figure in done:
        if key in (options := _options(cell, apart)):
            rest = {k: show(v) for k, v in options.items() if k not in free}
            mark = Mark(options[key], figure.accuracy or 0, figure.ci95 or 0)
            groups[tuple(sorted(rest.items()))].append((cell, figure, mark))
    panels: dict[str, dict[str, list[Mark]]] = defaultdict(dict)
    for group in (x for x in groups.values() if len({mark.value for *_, mark in x}) > 1):
        cells, figures, marks = zip(*group, strict=True)
        in_a_column = len({cell.column for cell in cells}) == 1
        lines = panels[cells[0].column if in_a_column else _data(table, cells[0])]
        label = f"otherwise as {cells[0].row}" if in_a_column else _label(figures[0])
        lines[f"{label}, as {cells[0].column}" if label in lines else label] = list(marks)
    return Trend(key, dict(list(panels.items())[:MOST_PANELS]))


def _times(done: list[tuple[Cell, Figure]], records: Records) -> Trend:
    panels: dict[str, dict[str, list[Mark]]] = defaultdict(dict)
    for cell, figure in done:
        seconds = (sum(records[x].stage_seconds) for x in cell.evaluations if x and x in records)
        mark = Mark(fmean(seconds) / 60, figure.accuracy or 0, figure.ci95 or 0)
        panels[cell.column][_label(figure)] = [mark]
    varied = [(k, v) for k, v in panels.items() if len({x.value for (x,) in v.values()}) > 1]
    return Trend(TIME, dict(varied[:MOST_PANELS]))


def trends(table: TableManifest, compiled: Table, records: Records) -> Iterator[Trend]:
    table = table.named_for_its_data()
    pairs = zip(table.cells, compiled.figures, strict=True)
    done = [(cell, figure) for cell, figure in pairs if figure.accuracy is not None]
    apart = [key for test, key in TESTED.items() if any(x.options.get(test) for x, _ in done)]
    values = defaultdict(set)
    for key, value in (pair for cell, _ in done for pair in _options(cell, apart).items()):
        values[key].add(value)
    keys = [key for key in values if len(values[key]) > 1 and key not in SUBJECTS]
    found = [*(_trend(table, done, key, apart) for key in keys), _times(done, records)]
    return (each for each in found if each.panels)
