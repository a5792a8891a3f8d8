"""A table's rows and columns resolved into configs. It reads no data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from orchestrator.manifest import Tuning
from orchestrator.planning.limits import MAX_CELLS
from orchestrator.planning.ranges import Reach, Space, check_searchable, reach
from orchestrator.planning.selection import Filter, canonical
from orchestrator.planning.sweep_file import NO_RECIPE, Sweep, TableSpec
from orchestrator.planning.sweep_schema import DEFAULT_TRIALS, Line, Range
from trainers.config import Config
from trainers.config.episodes import TESTED
from trainers.data.datasets import DATA_OPTIONS, dataset_kind
from trainers.errors import Inapplicable, Refusal
from trainers.methods import check_option_names, option_names
from trainers.options import AUTO, show
from trainers.training.budgets import Budget

SCORED = "score_explanations"
# Lines of one label must agree on these.
DEFINING = ("options", "ranges", "trials", "tuned_as")


@dataclass(frozen=True)
class GridCell:
    row: str
    column: str
    # One for each seed.
    configs: list[Config]
    # The paper and its table, and the row there.
    source: tuple[str, str] | None
    published_row: str
    # What the file and the command set for it.
    given: dict[str, str]
    may_be_pretrained: bool = False
    # The search that chooses some of its options, which may be another row's.
    space: Space | None = None
    # The part of that search's ranges that it takes.
    reach: Reach = field(default_factory=lambda: Reach({}, []))
    # How that search stands, once the cell has met its data.
    tuning: Tuning | None = None

    @property
    def possible(self) -> list[Config]:
        """Its first seed as it is given, and at the ends of its ranges."""
        return [self.configs[0], *self.reach.extremes]

    @property
    def awaits_its_search(self) -> bool:
        return bool(self.tuning and not self.tuning.winner)


@dataclass(frozen=True)
class RefusedCell:
    """Its method cannot take its options. That matters only if the cell is selected."""

    row: str
    column: str
    given: dict[str, str]
    refusal: Inapplicable
    # Whether the table goes on without it, as when an override for other rows undoes its recipe.
    optional: bool = False


@dataclass(frozen=True)
class Grid:
    spec: TableSpec
    cells: list[GridCell]
    # Those that reach this table.
    overrides: dict[str, str]
    # The file's options for the whole table, less those that something else replaced.
    table_options: dict[str, str]
    refused: list[RefusedCell]
    latex_labels: dict[str, str]

    @property
    def rows(self) -> set[str]:
        return {each.row for cells in (self.cells, self.refused) for each in cells}


def _methods(spec: TableSpec, budget: Budget) -> set[str]:
    default = spec.options.get("method", budget.method)
    rows, columns = (
        {line.options.get("method") for line in lines} for lines in (spec.rows, spec.columns)
    )
    return {row or column or default for row in rows for column in columns}


def _word(key: str, value: str) -> str:
    if value != AUTO and key in DATA_OPTIONS:
        return ("to " if key in TESTED else "") + dataset_kind(value).title
    if value != AUTO and (unit := {"shots": "shot", "ways": "way"}.get(TESTED.get(key, key))):
        return f"{value}-{unit}"
    return f"{key}={value}"


def label_of(options: Mapping[str, str]) -> str:
    def word(key: str) -> str:
        # Beside the training's own number, the test's must be told from it.
        of_both = key != "test_dataset" and TESTED.get(key) in options
        return ("tested " if of_both else "") + _word(key, options[key])

    return " ".join(map(word, options))


def _stand_ins(budget: Budget, spec: TableSpec) -> dict[str, str]:
    """The budget's own data sets, for those that the file names."""
    lines = (spec.options, *(line.options for line in spec.rows + spec.columns))
    crosses = budget.test_dataset and any("test_dataset" in options for options in lines)
    found = {"dataset": budget.dataset, "test_dataset": budget.test_dataset if crosses else None}
    return {key: name for key, name in found.items() if name}


def _applies(row: Line, options: Mapping[str, str], stand_ins: Mapping[str, str]) -> bool:
    """The budget's data set stands in for every other, so it matches any."""
    wanted = {key: values for key, values in row.where.items() if key not in stand_ins}
    return Filter(wanted).matches(NO_RECIPE | dict(options))


def _labelled(
    lines: list[Line],
    forced: Mapping[str, str],
    methods: set[str],
    blank: str,
    implied: Mapping[str, str],
) -> dict[str, Line]:
    """Lines by label. Lines that `forced` makes equal become one, and no label lies.

    A label speaks for the options that any of the lines sets, and for the `implied` ones.
    """
    spoken_for = {key for line in lines for key in line.options} | implied.keys()
    labelled: dict[str, Line] = {}
    for line in lines:
        own = {key: canonical(key, value, methods) for key, value in line.options.items()}
        options = {key: forced.get(key, value) for key, value in own.items()}
        label = line.label or label_of(options) or blank
        if line.label:
            # A recipe says how a row trains, which only a row that names one speaks for.
            meant = {**implied, "recipe": forced.get("recipe"), **own}
            changed = [
                f"{k}={v}" for k, v in forced.items() if k in spoken_for and meant.get(k) != v
            ]
            label += f" (run with {' '.join(changed)})" if changed else ""
        # Neither holds for a line that was run with other options than its label says.
        published_as = line.published_as if label == line.label else None
        latex = line.latex if label == line.label or (not line.label and options == own) else None
        resolved = line.model_copy(
            update={"options": options, "published_as": published_as, "latex": latex}
        )
        first = labelled.setdefault(label, resolved)
        if any(getattr(first, key) != getattr(resolved, key) for key in DEFINING):
            raise Refusal(f"two different lines are labelled {label!r}. Rename one.")
    return labelled


def _undoing(budget: Budget, given: dict[str, str], overrides: dict[str, str]) -> str:
    """The overrides of options that a cell's recipe sets."""
    return " ".join(
        f"{key}={overrides[key]}" for key in budget.from_recipe(given) if key in overrides
    )


def _for_the_chooser(
    budget: Budget, given: dict[str, str], overrides: dict[str, str]
) -> dict[str, str]:
    """An override of a method's own option also reaches the rows whose patches it chooses."""
    if "patches" not in given:
        return {}
    config = budget.resolve(given)
    changed = config.passing_on(overrides)
    return {} if changed == config else {"patch_options": show(changed.patch_options)}


def _open_ranges(
    ranges: Mapping[str, Range], line: Line, given: dict[str, str], fixed: set[str], budget: Budget
) -> dict[str, Range]:
    """A row keeps what it sets itself, or by a recipe of its own, unless it has that range too."""
    own = {*line.options, *(budget.from_recipe(given) if "recipe" in line.options else ())}
    kept = {name: span for name, span in ranges.items() if name not in own} | line.ranges
    return {name: span for name, span in kept.items() if name not in fixed}


def _searched_first(rows: dict[str, Line]) -> list[tuple[str, Line]]:
    return sorted(rows.items(), key=lambda pair: bool(pair[1].tuned_as))


def resolve_grid(
    spec: TableSpec,
    budget: Budget,
    overrides: dict[str, str],
    seeds: int,
    by_column: Mapping[str, Mapping[str, str]] | None = None,
) -> Grid:
    """`by_column` replaces options of the file, but not `overrides`."""
    methods = _methods(spec, budget)
    lines = (spec.options, *(line.options for line in spec.rows + spec.columns))
    check_option_names((key for options in lines for key in options), methods)
    for options in lines:
        for key in (key for key in DATA_OPTIONS if options.get(key, AUTO) != AUTO):
            dataset_kind(options[key])
    methods |= {overrides["method"]} if "method" in overrides else set()
    known = {name for method in methods for name in option_names(method)}
    overrides = {key: value for key, value in overrides.items() if key in known}
    stand_ins = _stand_ins(budget, spec)
    forced = stand_ins | overrides

    cells, refused = [], []
    columns = _labelled(spec.columns, forced, methods, "accuracy", {})
    method = spec.options.get("method", budget.method)
    one_method = not any("method" in column.options for column in spec.columns)
    blank = forced.get("method", method) if one_method else "accuracy"
    rows = _labelled(spec.rows, forced, methods, blank, {"method": method})
    spaces: dict[tuple[str, str], Space] = {}
    for row, line in _searched_first(rows):
        if "method" in line.options and "method" not in overrides:
            check_option_names(line.options, [line.options["method"]])
        for column in columns:
            if not _applies(line, spec.options | columns[column].options | overrides, stand_ins):
                continue
            given = spec.options | columns[column].options | line.options
            # A cell that is tested on its own data stays so.
            crosses = "test_dataset" in given or "test_dataset" in overrides
            given |= (by_column or {}).get(column, {})
            given |= {key: forced[key] for key in forced if crosses or key != "test_dataset"}
            if spec.measure == "time" and given.setdefault("timed", "yes") != "yes":
                raise Refusal("a table of times takes only timed runs. Leave timed alone.")
            if spec.measure == "explanations" and given.setdefault(SCORED, "yes") != "yes":
                raise Refusal(f"a table of explanations needs their scores. Leave {SCORED} alone.")
            has = option_names(given.get("method", budget.method))
            given = {"method": budget.method} | {key: given[key] for key in given if key in has}
            undone = _undoing(budget, given, overrides) if "recipe" in line.options else ""
            space = spaces.get((line.tuned_as or "", column))
            ranges = (space.ranges if space else {}) if line.tuned_as else spec.ranges
            fixed = {*forced, *columns[column].options}
            ranges = {} if line.trials == 0 else _open_ranges(ranges, line, given, fixed, budget)
            try:
                given |= _for_the_chooser(budget, given, overrides)
                config, reached = budget.resolve(given), reach(budget, given, ranges)
                if undone and config.is_unpublished(config.values()):
                    raise Inapplicable(f"With {undone}, it is no longer the published method.")
            except Inapplicable as refusal:
                refused.append(RefusedCell(row, column, given, refusal, optional=bool(undone)))
                continue
            configs = [replace(config, seed=config.seed + n) for n in range(seeds)]
            own = line.published or columns[column].published
            source = (own.paper, own.table) if own else spec.published
            allowed = (line.label or row) in spec.allow_pretrained
            if reached.ranges and not space:
                trials = int(line.trials or spec.trials or DEFAULT_TRIALS)
                space = Space(row, column, given, reached.ranges, trials)
                spaces[line.label or row, column] = space
            cell = GridCell(row, column, configs, source, line.published_as or row, given, allowed)
            cells.append(replace(cell, space=space, reach=reached) if reached.ranges else cell)
    places = {row: place for place, row in enumerate(rows)}
    cells.sort(key=lambda cell: places[cell.row])
    replaced = forced.keys() | {key for options in lines[1:] for key in options}
    replaced |= {name for cell in cells for name in cell.reach.ranges}
    table_options = {key: value for key, value in spec.options.items() if key not in replaced}
    latex = {label: line.latex for label, line in (columns | rows).items() if line.latex}
    latex |= {line.label: line.latex for line in spec.quoted if line.label and line.latex}
    return Grid(spec, cells, overrides, table_options, refused, latex)


def as_written(spec: TableSpec, budget: Budget) -> Grid:
    """The table as its file has it, since flags may change or drop any row."""
    return resolve_grid(spec, replace(budget, dataset=None, test_dataset=None), {}, seeds=1)


def read_overrides(given: Mapping[str, str], methods: set[str]) -> dict[str, str]:
    methods = {given["method"]} if "method" in given else methods
    check_option_names(given, methods)
    return {key: canonical(key, given[key], methods) for key in sorted(given)}


def resolve_grids(sweep: Sweep, budget: Budget, given: Mapping[str, str], seeds: int) -> list[Grid]:
    count = seeds * sum(len(spec.rows) * len(spec.columns) for spec in sweep.tables)
    if count > MAX_CELLS:
        raise Refusal(
            f"Cells times seeds make {count:,} evaluations, over the limit of {MAX_CELLS:,}."
        )
    methods = {method for spec in sweep.tables for method in _methods(spec, budget)}
    overrides = read_overrides(given, methods)
    grids = []
    for spec in sweep.tables:
        try:
            names = [name for name, _ in spec.every_range]
            forced = {overrides["method"]} if "method" in overrides else set()
            if spec.winner_of and forced - _methods(spec, budget):
                raise Refusal(
                    f"its options were tuned for another method than {overrides['method']}. "
                    "Give that --set to the search itself."
                )
            check_searchable(names, _methods(spec, budget) | forced)
            grids.append(resolve_grid(spec, budget, overrides, seeds))
        except Refusal as refusal:
            raise Refusal(f"{spec.name}: {refusal}") from refusal
    return grids
