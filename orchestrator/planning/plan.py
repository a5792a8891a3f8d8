"""From a sweep file and flags to the trials that it needs. Only plugins import torch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.manifest import (
    Manifest,
)
from orchestrator.planning.adapting import adapt, refuse_selected, runnable
from orchestrator.planning.grid import Grid, resolve_grids
from orchestrator.planning.ignored_options import refuse_ignored_options
from orchestrator.planning.manifests import table_manifest
from orchestrator.planning.selection import Filter
from orchestrator.planning.sweep_file import Sweep
from trainers import plugins
from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.datasets import open_datasets
from trainers.errors import Refusal
from trainers.options import Value, split_pairs
from trainers.storage.identity import Evaluation, Trial
from trainers.training.budgets import Budget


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

    def by_table(self) -> dict[str, list[Evaluation]]:
        by_id = {each.id: each for each in self.evaluations}
        return {
            table.name: [by_id[each] for each in dict.fromkeys(table.evaluation_ids())]
            for table in self.manifest.tables
        }


def trials_of(evaluations: Iterable[Evaluation]) -> list[Trial]:
    """Each once, and a first stage before its second."""
    return list({t.id: t for each in evaluations for t in each.trial.chain}.values())


def load_plugins(sweep: Sweep) -> None:
    for entry, beside in sweep.plugins:
        plugins.load(entry, beside)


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
    keep = Filter.of(only)

    def configs_of(grids: list[Grid]) -> list[Config]:
        return [cell.configs[n] for n in range(seeds) for grid in grids for cell in grid.cells]

    refuse_selected(grids, keep)
    refused = [dict[str, Value](cell.given) for grid in grids for cell in grid.refused]
    keep.check("--only", [config.values() for config in configs_of(grids)] + refused)
    configs = [config for config in configs_of(grids) if keep.matches(config.values())]
    if not sweep.space:  # A search's ranges may give any option a use.
        refuse_ignored_options(grids, budget, keep)
    again = Filter.read("--redo", redo, [config.values() for config in configs])

    names = dict.fromkeys(name for config in configs for name in config.every_dataset)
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
    chosen = {config: Evaluation.on(config, catalogs) for config in configs}
    evaluations = list({each.id: each for each in chosen.values()}.values())

    redone = trials_of(e for config, e in chosen.items() if redo and again.matches(config.values()))
    # A second stage on a first stage that is trained again would be left on stale weights.
    stale = {trial.id for trial in redone}
    tables = [table_manifest(grid, budget, chosen, catalogs, tell) for grid in grids]
    return Plan(
        manifest=Manifest.of(sweep.name, [table.name for table in tables], tables),
        budget=budget.name,
        data=data,
        catalogs=catalogs,
        evaluations=evaluations,
        redo=[t for t in trials_of(evaluations) if t.chain_ids & stale],
    )
