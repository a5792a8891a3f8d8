"""Refusing an option that would change nothing, and yet be named in a caption."""

from collections.abc import Iterable

from orchestrator.planning.grid import Grid, GridCell, as_written
from orchestrator.planning.selection import Filter
from trainers.errors import Refusal
from trainers.methods import require_read
from trainers.training.budgets import Budget


def _require(name: str, cells: Iterable[GridCell]) -> None:
    require_read(name, [config for cell in cells for config in cell.possible])


def _check_the_file(grid: Grid, budget: Budget) -> None:
    """Against the whole table, since --only may drop the rows that an option is for."""
    spec = grid.spec
    written = as_written(spec, budget)
    for name in grid.table_options:
        _require(name, written.cells + grid.cells)
    for line in spec.rows + spec.columns:
        # An axis may cross rows that do not read it. A line with a label stands alone.
        cells = [x for x in grid.cells if not line.label or line.label in (x.row, x.column)]
        for name in sorted(line.options.keys() - grid.overrides.keys()):
            _require(name, (cell for cell in cells if name in cell.given))


def refuse_ignored_options(grids: list[Grid], budget: Budget, keep: Filter) -> None:
    selected = [
        [cell for cell in grid.cells if any(keep.matches(x.values()) for x in cell.configs)]
        for grid in grids
    ]
    for name in sorted({name for grid in grids for name in grid.overrides}):
        _require(name, (cell for cells in selected for cell in cells))
    budget.require_recipes_read((x.given, x.possible) for grid in grids for x in grid.cells)
    # An option may be for a row that the data, or its method, rules out.
    for grid in (x for x, cells in zip(grids, selected, strict=True) if cells and not x.refused):
        try:
            _check_the_file(grid, budget)
        except Refusal as refusal:
            raise Refusal(f"{grid.spec.name}: {refusal}") from refusal
