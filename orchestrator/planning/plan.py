"""From a sweep file and flags to the trials that it needs. Only plugins import torch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.manifest import Manifest, Tuning
from orchestrator.planning.adapting import adapt, refuse_selected, runnable
from orchestrator.planning.grid import Grid, GridCell, resolve_grids
from orchestrator.planning.ignored_options import refuse_ignored_options
from orchestrator.planning.manifests import evaluation_id, table_manifest
from orchestrator.planning.named_rows import check_names
from orchestrator.planning.selection import Filter
from orchestrator.planning.sweep_file import Sweep
from orchestrator.planning.tuned_cells import (
    refuse_searched_keys,
    search_of,
    searched_cell,
    with_tuning,
)
from trainers import plugins
from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.datasets import open_datasets
from trainers.errors import Refusal
from trainers.options import Value, split_pairs
from trainers.storage.identity import Evaluation, Trial
from trainers.training.budgets import Budget

if TYPE_CHECKING:
    from orchestrator.planning.searches import Search

# A cell, by its table, row and column.
Place = tuple[str, str, str]
# How each search stands, by its study and the trials that it asks for.
Tunings = Mapping[tuple[str, int], Tuning]


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    budget: str
    data: Path
    catalogs: dict[str, Catalog]
    # Each once, and every first seed before any second seed.
    evaluations: list[Evaluation]
    # Trials to train again although they are done.
    redo: list[Trial]
    # Those that choose options for its cells, each once.
    searches: "list[Search]"
    # For each id of a cell that awaits its search, the evaluation with nothing searched.
    awaited: dict[str, Evaluation]
    # The same plan, once its searches stand so.
    tuned: "Callable[[Tunings], Plan]"

    def by_table(self) -> dict[str, list[Evaluation]]:
        by_id = {each.id: each for each in self.evaluations}
        return {
            table.name: [by_id[x] for x in dict.fromkeys(table.evaluation_ids()) if x in by_id]
            for table in self.manifest.tables
        }


def trials_of(evaluations: Iterable[Evaluation]) -> list[Trial]:
    """Each once, and a first stage before its second."""
    return list({t.id: t for each in evaluations for t in each.trial.chain}.values())


def load_plugins(sweep: Sweep) -> None:
    for entry, beside in sweep.plugins:
        plugins.load(entry, beside)


@dataclass(frozen=True)
class _Selection:
    """All that a plan is made of, but for its searches' winners."""

    sweep: str
    grids: list[Grid]
    budget: Budget
    data: Path
    catalogs: dict[str, Catalog]
    # As they are with nothing searched.
    configs: set[Config]
    again: Filter | None
    tell: Callable[[str], None]

    @cached_property
    def searches(self) -> "dict[Place, Search]":
        return {
            (grid.spec.name, cell.row, cell.column): search_of(
                grid, cell, self.budget, self.catalogs
            )
            for grid in self.grids
            for cell in grid.cells
            if cell.space and self.configs.intersection(cell.configs)
        }

    def _tuned(self, grid: Grid, tunings: Tunings) -> Grid:
        def tuned(cell: GridCell) -> GridCell:
            if not (search := self.searches.get((grid.spec.name, cell.row, cell.column))):
                return cell
            tuning = tunings.get(search.key, search.awaited)
            return with_tuning(cell, tuning, self.budget)

        return replace(grid, cells=list(map(tuned, grid.cells)))

    def plan(self, tunings: Tunings) -> Plan:
        grids = [self._tuned(grid, tunings) for grid in self.grids]
        before, after = ([x for grid in each for x in grid.cells] for each in (self.grids, grids))
        selected = [
            (cell, cell.configs[n])
            for n in range(len(after[0].configs))
            for usual, cell in zip(before, after, strict=True)
            if usual.configs[n] in self.configs
        ]
        chosen = {config: Evaluation.on(config, self.catalogs) for _, config in selected}
        known = [config for cell, config in selected if not cell.awaits_its_search]
        evaluations = list({chosen[config].id: chosen[config] for config in known}.values())
        redone = trials_of(
            chosen[x] for x in known if self.again and self.again.matches(x.values())
        )
        # A second stage on a first stage that is trained again would be left on stale weights.
        stale = {trial.id for trial in redone}
        tables = [table_manifest(x, self.budget, chosen, self.catalogs, self.tell) for x in grids]
        searches: dict[tuple[str, int], Search] = {}
        for search in self.searches.values():
            searches.setdefault(search.key, search)
        return Plan(
            manifest=Manifest.of(self.sweep, [table.name for table in tables], tables),
            budget=self.budget.name,
            data=self.data,
            catalogs=self.catalogs,
            evaluations=evaluations,
            redo=[t for t in trials_of(evaluations) if t.chain_ids & stale],
            searches=list(searches.values()),
            awaited={
                evaluation_id(cell, chosen[config]): chosen[config]
                for cell, config in selected
                if cell.awaits_its_search
            },
            tuned=self.plan,
        )


def make_plan(
    sweep: Sweep,
    budget: Budget,
    data: Path,
    *,
    overrides: Sequence[str] = (),
    only: Sequence[str] = (),
    redo: Sequence[str] = (),
    seeds: int | None = None,
    download: bool = False,
    tell: Callable[[str], None] = lambda notice: None,
) -> Plan:
    """`tell` gets what the user should know of the data."""
    load_plugins(sweep)
    seeds = seeds or budget.seeds
    grids = resolve_grids(sweep, budget, split_pairs(overrides), seeds)
    for grid in grids:
        check_names(grid, budget)
    keep = Filter.of(only)

    def configs_of(grids: list[Grid]) -> list[Config]:
        return [cell.configs[n] for n in range(seeds) for grid in grids for cell in grid.cells]

    for flag, chosen in (("--only", keep), ("--redo", Filter.of(redo))):
        refuse_searched_keys(flag, chosen, grids)
    refuse_selected(grids, keep)
    refused = [dict[str, Value](cell.given) for grid in grids for cell in grid.refused]
    keep.check("--only", [config.values() for config in configs_of(grids)] + refused)
    configs = [config for config in configs_of(grids) if keep.matches(config.values())]
    refuse_ignored_options(grids, budget, keep)
    again = Filter.read("--redo", redo, [config.values() for config in configs])

    # A row may take the winner of one that is not selected.
    searched = [
        searched_cell(grid, cell).configs[0]
        for grid in grids
        for cell in grid.cells
        if cell.space and any(keep.matches(each.values()) for each in cell.configs)
    ]
    names = dict.fromkeys(name for config in configs + searched for name in config.every_dataset)
    catalogs = open_datasets(names, data, download, not any(x.crosses_domains for x in configs))
    grids = [adapt(grid, budget, catalogs, tell) for grid in grids]
    configs = [config for config in configs_of(grids) if keep.matches(config.values())]
    for name, catalog in catalogs.items():
        for notice in catalog.review(
            any(x.splits_by_class for x in configs if name in x.every_dataset)
        ):
            tell(notice)
    if not (configs := list(filter(runnable(grids, keep, catalogs, tell).__contains__, configs))):
        raise Refusal("No trial matches --only once the table is suited to the data. Use --set.")
    selection = _Selection(
        sweep.name, grids, budget, data, catalogs, set(configs), again if redo else None, tell
    )
    return selection.plan({})
