"""The rows of a sweep file that quote other papers' figures."""

from collections.abc import Callable

from orchestrator.manifest import Quote
from orchestrator.planning.grid import Grid, as_written
from orchestrator.planning.sweep_file import QUESTION
from trainers.common.words import listed
from trainers.errors import Refusal, unknown
from trainers.training.budgets import Budget


def _as_typed(written: Grid) -> list[Quote]:
    spec, columns = written.spec, list(dict.fromkeys(cell.column for cell in written.cells))
    if spec.measure != "accuracy":
        raise Refusal("a quoted row holds accuracies, which this table does not measure.")
    quotes, rows = [], written.rows
    for line in spec.quoted:
        assert line.quoted and line.label
        if line.label in rows:
            raise Refusal(f"two different lines are labelled {line.label!r}. Rename one.")
        rows.add(line.label)
        for label, figure in line.quoted.figures.items():
            if not label and len(columns) != 1:
                labels = listed(list(map(repr, columns)))
                raise Refusal(f"give the figures of {line.label!r} by column: {labels}.")
            if (column := label or columns[0]) not in columns:
                raise Refusal(f"the figures of {line.label!r}: {unknown('column', label, columns)}")
            quotes.append(Quote(line.label, column, figure, line.quoted.source, line.quoted.cite))
    return quotes


def _questions(grid: Grid, column: str, keys: set[str]) -> set[tuple[object, ...]]:
    configs = (cell.configs[0].values() for cell in grid.cells if cell.column == column)
    return {tuple(options[key] for key in sorted(keys)) for options in configs}


def quotes_of(grid: Grid, budget: Budget, tell: Callable[[str], None]) -> list[Quote]:
    """Of the columns that still ask what the file had them ask, whatever the flags and the data."""
    if not grid.spec.quoted:
        return []
    written = as_written(grid.spec, budget)
    try:
        typed = _as_typed(written)
    except Refusal as refusal:
        raise Refusal(f"{grid.spec.name}: {refusal}") from refusal
    # A file that names no data set runs on whichever the budget has.
    names_one = "dataset" in grid.overrides or any("dataset" in x.given for x in written.cells)
    keys = QUESTION if names_one else QUESTION - {"dataset"}
    kept = [
        x for x in typed if _questions(grid, x.column, keys) == _questions(written, x.column, keys)
    ]
    if lost := list(dict.fromkeys(repr(each.column) for each in typed if each not in kept)):
        tell(
            f"{grid.spec.name} leaves out the quoted figures of {listed(lost)}, as it runs on "
            "other data or episodes than its file names."
        )
    return kept
