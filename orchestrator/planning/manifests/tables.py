"""What a manifest says of a whole table."""

import numpy as np

from orchestrator.manifest import (
    MEASURES,
    TableManifest,
)
from orchestrator.planning.claims import comparisons_of
from orchestrator.planning.grid import Grid
from orchestrator.planning.limits import MAX_LISTED_EPISODES
from orchestrator.planning.manifests.cells import cells_of, summary_of
from orchestrator.planning.published import citation
from trainers.common.digests import digest
from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.episodes import episodes_of
from trainers.explain.kinds import SCORES
from trainers.storage.identity import Evaluation
from trainers.training.budgets import Budget


def _latex_labels(grid: Grid) -> dict[str, str]:
    """With those of the columns that a table of several measures makes of each."""
    labels, measures = grid.latex_labels, MEASURES[grid.spec.measure]
    endings = {
        f": {each}": ": " + each.replace("_", r"\_") for each in measures if len(measures) > 1
    }
    return labels | {x + end: labels[x] + endings[end] for x in labels for end in endings}


def episode_classes(catalog: Catalog, config: Config) -> str:
    starts = [each.images.start for each in catalog.classes]
    firsts = episodes_of(catalog, "novel", config)[..., 0].ravel()
    return " ".join(map(str, np.searchsorted(starts, firsts, side="right") - 1))


def table_manifest(
    grid: Grid, budget: Budget, chosen: dict[Config, Evaluation], catalogs: dict[str, Catalog]
) -> TableManifest:
    spec, cells = grid.spec, list(cells_of(grid, budget, chosen, catalogs))
    # With the data set's name for a fingerprint, an id covers the options and the revisions.
    definition = [
        (cell.row, cell.column, Evaluation(cell.configs[0], *cell.configs[0].every_dataset).id)
        for cell in grid.cells
    ]
    if spec.measure != "accuracy":
        definition.append((spec.measure, "", ""))
    if any(cell.measure in SCORES for cell in cells):
        # Which scores there are depends on whether the data has parts.
        definition += [(cell.row, cell.column, "") for cell in cells]
    own = {x: chosen[x] for cell in grid.cells for x in cell.configs if x in chosen}
    used = [name for config in own for name in config.every_dataset]
    configs = {each.id: config for config, each in chosen.items() if not config.classifies}
    tests = {
        cell.test: configs[each]
        for cell in cells
        for each in cell.evaluations
        if each in configs and cell.measure == "accuracy"
    }
    return TableManifest(
        name=spec.name,
        title=spec.title,
        note=spec.note,
        citation=citation(spec.published),
        budget=budget.name,
        overrides=grid.overrides,
        own_options=None if spec.shipped else grid.table_options,
        definition=digest(definition),
        data={name: summary_of(catalogs[name]) for name in dict.fromkeys(used)},
        cells=cells,
        comparisons=[each for claim in spec.claims for each in comparisons_of(claim, cells)],
        episode_classes={
            test: episode_classes(catalogs[config.tested_dataset], config)
            for test, config in tests.items()
            if config.test_episodes <= MAX_LISTED_EPISODES
        },
        stages={each.id: [stage.id for stage in each.trial.chain] for each in own.values()},
        latex_labels=_latex_labels(grid),
        gaps=spec.gaps,
    )
