"""The searches that a grid's selected cells need, and those cells with their winners' options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from orchestrator.manifest import Tuning
from orchestrator.planning.grid import Grid, GridCell
from orchestrator.planning.selection import Filter
from trainers.data.catalog import Catalog
from trainers.data.datasets import check_data
from trainers.errors import Refusal
from trainers.training.budgets import Budget

if TYPE_CHECKING:
    from orchestrator.planning.searches import Search


def searched_cell(grid: Grid, cell: GridCell) -> GridCell:
    """Itself, unless it takes another row's winner."""
    place = cell.space or cell
    return next(x for x in grid.cells if (x.row, x.column) == (place.row, place.column))


def refuse_searched_keys(flag: str, chosen: Filter, grids: list[Grid]) -> None:
    for cell in (cell for grid in grids for cell in grid.cells):
        if both := chosen.wanted.keys() & cell.reach.ranges.keys():
            raise Refusal(
                f"{flag} cannot choose by {min(both)}, which is searched for {cell.row!r}. Choose "
                f"by another option, or fix it with --set {min(both)}=VALUE."
            )


def search_of(grid: Grid, cell: GridCell, budget: Budget, data: Mapping[str, Catalog]) -> "Search":
    # Late, so that a table without ranges loads no Optuna.
    from orchestrator.planning.searches import Search

    searched = searched_cell(grid, cell)
    assert searched.space
    for config in searched.possible:
        check_data(data, config, may_be_pretrained=searched.may_be_pretrained)
        if config.test_classes == "all":
            raise Refusal(
                f"With test_classes=all, the search of {searched.row!r} would tune on the test's "
                "photos. Leave that out, or the ranges."
            )
    return Search(grid.spec, searched.space, budget, data)


def with_tuning(cell: GridCell, tuning: Tuning, budget: Budget) -> GridCell:
    assert cell.space
    taken = cell.reach.ranges
    tuning = replace(
        tuning,
        ranges={name: words for name, words in tuning.ranges.items() if name in taken},
        winner={name: value for name, value in tuning.winner.items() if name in taken},
        taken_from="" if cell.space.row == cell.row else cell.space.row,
    )
    config = budget.resolve(given := cell.given | tuning.winner)
    configs = [replace(config, seed=each.seed) for each in cell.configs]
    return replace(cell, configs=configs, given=given, tuning=tuning)
