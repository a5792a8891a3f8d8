"""From a resolved grid and its data to the manifest that a table is built from."""

import itertools
from collections.abc import Callable, Iterator

from orchestrator.manifest import (
    MEASURES,
    SPLIT_FOLDERS,
    Cell,
    DataSummary,
    TableManifest,
)
from orchestrator.planning.claims import comparisons_of
from orchestrator.planning.grid import Grid, GridCell
from orchestrator.planning.limits import MAX_LISTED_EPISODES
from orchestrator.planning.published import citation, published_figure, takes_its_recipe
from orchestrator.planning.quotes import quotes_of
from trainers.common.digests import digest
from trainers.config import Config
from trainers.data.catalog import SPLITS, Catalog
from trainers.data.datasets import dataset_kind, is_own
from trainers.data.episodes import episodes_of
from trainers.explain.kinds import SCORES, scores_of
from trainers.options import show, spelled
from trainers.recipes import load_recipe
from trainers.storage.identity import Evaluation
from trainers.training.budgets import LENGTHS, Budget


def summary_of(catalog: Catalog) -> DataSummary:
    asked, kind = dataset_kind(catalog.name), dataset_kind(catalog.benchmark)
    classes = [len(catalog.split(split)) for split in SPLITS]
    full_size = list(kind.full_size) if kind.full_size else None
    marked = None if catalog.marked is None else int(catalog.marked.sum())
    caveats = [
        catalog.caveat,
        "" if marked is None else f"parts are marked on {marked:,}",
        "" if catalog.image_splits is None else SPLIT_FOLDERS,
    ]
    return DataSummary(
        kind.title,
        catalog.fingerprint,
        classes,
        catalog.size,
        full_size,
        "; ".join(filter(None, caveats)),
        is_own(catalog.name),
        "" if asked.title == kind.title else asked.title,
    )


def _has(config: Config, measure: str, catalogs: dict[str, Catalog]) -> bool:
    if measure not in SCORES:
        return measure != "agent" or bool(config.stage_before())
    parts = [catalogs[name].part_names for name in config.every_dataset if name in catalogs]
    # The parts that a method has learnt can be checked only against marks of those parts.
    has_parts = all(parts[-1:]) and not (config.needs_parts and len(set(parts)) > 1)
    return not config.classifies and measure in scores_of(config.explanation_kind, has_parts)


def _published(cell: GridCell, measure: str, catalog: Catalog | None) -> str | None:
    """Without a catalog, the cell has no figure of ours for it to stand beside."""
    config = cell.configs[0]
    if catalog and not summary_of(catalog).is_the_benchmark:
        return None
    benchmark = catalog.benchmark if catalog else config.dataset
    return published_figure(cell.source, cell.published_row, config, benchmark, measure)


def _departures(cell: GridCell, grid: Grid, budget: Budget) -> list[str]:
    """From its recipe where that sets the option, and otherwise from the method's paper."""
    config, recipe = cell.configs[0], budget.from_recipe(cell.given)
    if config.recipe and cell.source and not takes_its_recipe(cell.source, config):
        return [f"recipe={load_recipe(config.recipe).name}", *config.departures()]
    if grid.spec.shipped and not cell.space:
        # What a paper's own table sets for a row, such as an ablation, is the paper's setting.
        recipe = {k: v for k, v in recipe.items() if k in grid.overrides or k not in cell.given}
    if not recipe:
        return config.departures()
    as_written = budget.by_its_recipe(cell.given).values()
    values = config.values()
    changed = [key for key in recipe if spelled(values[key]) != spelled(as_written[key])]
    return [f"{key}={show(values[key])}" for key in changed if config.reads(key)] + [
        each for each in config.departures() if each.partition("=")[0] not in recipe
    ]


def _recipe_in_words(name: str | None) -> str:
    if not name:
        return ""
    recipe = load_recipe(name)
    differs = f", except that {recipe.differs}" if recipe.differs else ""
    return f"{recipe.name} follows {recipe.source}{differs}"


def _shortened_from(cell: GridCell, budget: Budget, catalog: Catalog | None) -> int | None:
    if not (catalog and budget.full_length and LENGTHS & cell.given.keys()):
        return None
    usual = budget.resolve({key: value for key, value in cell.given.items() if key not in LENGTHS})
    full, config = catalog.with_epoch(usual), catalog.with_epoch(cell.configs[0])
    return full.train_episodes if full.train_episodes > config.train_episodes else None


def evaluation_id(cell: GridCell, evaluation: Evaluation) -> str:
    """Until its search is over, a cell has ids that no record has, and so reads as missing."""
    if cell.tuning and cell.awaits_its_search:
        return digest([evaluation.id, cell.tuning.study, cell.tuning.asked])
    return evaluation.id


def _definition(cell: GridCell, budget: Budget) -> tuple[str, str, str]:
    """With the data set's name for a fingerprint, an id covers the options and the revisions."""
    if not (space := cell.space):
        return cell.row, cell.column, Evaluation(cell.configs[0], *cell.configs[0].every_dataset).id
    # Without the winner, which a command under another --only has not looked up.
    configs = [*cell.reach.extremes, budget.resolve(space.given)]
    ids = [Evaluation(each, *each.every_dataset).id for each in configs]
    return cell.row, cell.column, digest([ids, repr(space.ranges), space.trials])


def cells_of(
    grid: Grid, budget: Budget, chosen: dict[Config, Evaluation], catalogs: dict[str, Catalog]
) -> Iterator[Cell]:
    spec = grid.spec
    for cell, measure in itertools.product(grid.cells, MEASURES[spec.measure]):
        first = cell.configs[0]
        if not _has(first, measure, catalogs):
            continue
        if catalog := catalogs.get(first.dataset):
            first = catalog.with_epoch(first)
        yield Cell(
            cell.row,
            cell.column if spec.measure == "accuracy" else f"{cell.column}: {measure}",
            first.values(),
            _published(cell, measure, catalog),
            _departures(cell, grid, budget),
            [evaluation_id(cell, chosen[x]) if x in chosen else None for x in cell.configs],
            measure,
            first.transductive,
            None if cell.source == spec.published else citation(cell.source),
            _recipe_in_words(first.recipe),
            [stage.main_rate for stage in first.every_stage if stage.steps],
            [stage.steps for stage in first.every_stage if stage.steps],
            _shortened_from(cell, budget, catalog),
            tuning=cell.tuning,
            unread=sorted(name for name in first.values() if not first.depends_on(name)),
            pretrained=first.pretrained,
            saw_test_classes=first.pretrained
            and dataset_kind(first.tested_dataset).within_imagenet,
        )


def _latex_labels(grid: Grid) -> dict[str, str]:
    """With those of the columns that a table of several measures makes of each."""
    labels, measures = grid.latex_labels, MEASURES[grid.spec.measure]
    endings = {
        f": {each}": ": " + each.replace("_", r"\_") for each in measures if len(measures) > 1
    }
    return labels | {x + end: labels[x] + endings[end] for x in labels for end in endings}


def episode_classes(catalog: Catalog, config: Config) -> str:
    firsts = episodes_of(catalog, "novel", config)[..., 0].ravel()
    return " ".join(map(str, catalog.class_numbers(firsts)))


def table_manifest(
    grid: Grid,
    budget: Budget,
    chosen: dict[Config, Evaluation],
    catalogs: dict[str, Catalog],
    tell: Callable[[str], None],
) -> TableManifest:
    spec, cells = grid.spec, list(cells_of(grid, budget, chosen, catalogs))
    definition = [_definition(cell, budget) for cell in grid.cells]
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
        quotes=quotes_of(grid, budget, tell),
    )
