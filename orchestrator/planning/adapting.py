"""Suiting a table to its data: smaller episodes, and without the rows that cannot run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from orchestrator.planning.grid import Grid, resolve_grid
from orchestrator.planning.selection import Filter
from trainers.common.words import listed
from trainers.config import Config
from trainers.data.capacity import episode_fault, largest_episode
from trainers.data.catalog import Catalog
from trainers.data.datasets import check_data
from trainers.errors import Inapplicable, Refusal
from trainers.training.budgets import Budget


def _attempts(config: Config, catalog: Catalog) -> Iterator[dict[str, str]]:
    """From the least change to the greatest."""
    sizes = largest_episode(catalog, config).items()
    lowered = {key: str(size) for key, size in sizes if size != getattr(config, key)}
    yield from ({}, lowered, lowered | {"test_classes": "all"})


def adapt(
    grid: Grid, budget: Budget, catalogs: Mapping[str, Catalog], tell: Callable[[str], None]
) -> Grid:
    """Changes each column as little as lets one of its rows fill an episode."""
    if not grid.spec.adapts:
        return grid
    changes: dict[str, dict[str, str]] = {}
    for column, first in {cell.column: cell.configs[0] for cell in reversed(grid.cells)}.items():
        if first.classifies or not (catalog := catalogs.get(first.dataset)):
            continue
        for attempt in _attempts(first, catalog):
            tried = resolve_grid(grid.spec, budget, grid.overrides, 1, {column: attempt}).cells
            # If none fits, the last stays, so that the refusal names what is really lacking.
            changes[column] = {k: v for k, v in attempt.items() if k not in grid.overrides}
            if any(not episode_fault(catalog, x.configs[0]) for x in tried if x.column == column):
                break
        if words := " ".join(f"{key}={value}" for key, value in changes.get(column, {}).items()):
            tell(f"{grid.spec.name}: to suit {catalog.name}, it runs with {words}.")
    seeds = max((len(cell.configs) for cell in grid.cells), default=1)
    return resolve_grid(grid.spec, budget, grid.overrides, seeds, changes)


def refuse_selected(grids: list[Grid], keep: Filter) -> None:
    """A cell that its method cannot take is refused, unless it is left out or other rows stay."""
    others = any(keep.matches(x.values()) for g in grids for cell in g.cells for x in cell.configs)
    for grid in grids:
        for cell in grid.refused:
            if not (keep.rules_out(cell.given) or ((grid.spec.adapts or cell.optional) and others)):
                raise Refusal(f"{grid.spec.name}: {cell.refusal}") from cell.refusal


def runnable(
    grids: list[Grid], keep: Filter, catalogs: Mapping[str, Catalog], tell: Callable[[str], None]
) -> set[Config]:
    """Of the selected configs. Only a table that adapts may lose some, and no sweep all."""
    refuse_selected(grids, keep)
    cells = [(grid, cell) for grid in grids for cell in grid.cells]
    selected = [(g, cell, x) for g, cell in cells for x in cell.configs if keep.matches(x.values())]
    without_parts = sorted({config.method for *_, config in selected if not config.needs_parts})
    kept, left_out = set(), defaultdict[tuple[str, str], list[str]](list)
    for grid, cell, config in selected:
        try:
            for each in (config, *cell.reach.extremes):
                check_data(catalogs, each, without_parts, cell.may_be_pretrained)
            kept.add(config)
        except Inapplicable as refusal:
            if not grid.spec.adapts:
                raise
            left_out[grid.spec.name, str(refusal)].append(cell.row)
    if left_out and not kept:
        raise Refusal(next(iter(left_out))[1])
    for grid in grids:
        for refused in (each for each in grid.refused if not keep.rules_out(each.given)):
            left_out[grid.spec.name, str(refused.refusal)].append(refused.row)
    for (table, reason), rows in left_out.items():
        names = listed([repr(row) for row in dict.fromkeys(rows)])
        tell(f"{table} leaves out {names}: {reason.partition('. ')[0].removesuffix('.')}.")
    return kept
