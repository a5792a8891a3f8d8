"""Reading sweep files. A file defines one table, includes other files, or both."""

import itertools
import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import search_spaces
from orchestrator.manifest import MEASURES
from orchestrator.planning.claims import Claim, read_claim
from orchestrator.planning.limits import MAX_CELLS, MAX_NESTING
from orchestrator.planning.published import published_tables
from orchestrator.planning.selection import Filter
from orchestrator.planning.sweep_schema import (
    Line,
    Lines,
    PublishedTable,
    Range,
    SweepFile,
    validated,
)
from trainers.common.yaml_text import SUFFIXES, read_yaml
from trainers.config.episodes import TESTED
from trainers.data.benchmarks.kinds import DATASETS
from trainers.data.datasets import DATA_OPTIONS
from trainers.errors import Refusal, unknown
from trainers.options import AUTO
from trainers.training.budgets import load_budget

SHIPPED = search_spaces.ROOT / "sweeps"
# What a row's `where` sees in a table that names none.
NO_RECIPE = {"recipe": AUTO}
FILE_OPTIONS = ("init", "recipe")
ROW_KEYS = {"quoted", "ranges", "trials", "tuned_as"}
# Ends the name of the file of a search's winner.
WINNER = "-best"
# The options that say which question a figure answers.
QUESTION = {"task", "test_classes", *TESTED, *TESTED.values()}


@dataclass(frozen=True)
class TableSpec:
    name: str
    title: str
    note: str
    options: dict[str, str]
    rows: list[Line]
    columns: list[Line]
    # The paper and the number of its table, whose rows carry the same labels.
    published: tuple[str, str] | None
    measure: str = "accuracy"
    claims: list[Claim] = field(default_factory=list)
    # A user's file may have the name of a shipped one.
    shipped: bool = False
    # Whether it shrinks its episodes, and leaves out rows, to suit the data.
    adapts: bool = False
    # Whether it shows each figure's distance from the published one.
    gaps: bool = False
    # The rows of other papers' figures, which are not among `rows`.
    quoted: list[Line] = field(default_factory=list)
    # The rows that may be pretrained, even if they are tested on ImageNet's classes.
    allow_pretrained: list[str] = field(default_factory=list)
    # For every row that reads them.
    ranges: dict[str, Range] = field(default_factory=dict)
    trials: int | None = None
    # For the file of a search's winner, the file of that search.
    winner_of: Path | None = None
    file: Path | None = field(default=None, compare=False)

    @property
    def every_range(self) -> list[tuple[str, Range]]:
        return [*self.ranges.items(), *(pair for line in self.rows for pair in line.ranges.items())]

    @property
    def is_one_search(self) -> bool:
        """Whether it has ranges, and neither rows nor columns."""
        return bool(self.ranges) and self.rows == self.columns == [Line()]

    def with_trials(self, trials: int) -> "TableSpec":
        rows = [x.model_copy(update={"trials": None}) if x.trials else x for x in self.rows]
        return replace(self, rows=rows, trials=trials)


@dataclass(frozen=True)
class Sweep:
    name: str
    title: str
    tables: list[TableSpec]
    # Each as written, with the folder of the file that names it. Reading imports none.
    plugins: list[tuple[str, Path]] = field(default_factory=list)

    def every_options(self) -> list[dict[str, str]]:
        lines = (line.options for table in self.tables for line in table.rows + table.columns)
        return [*lines, *(table.options for table in self.tables)]


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def find_sweep(name: str, beside: Path = Path()) -> Path:
    if name.lower().endswith(SUFFIXES):
        return (beside / name).resolve()
    if name not in shipped_names():
        raise unknown("sweep", name, shipped_names())
    return (SHIPPED / f"{name}.yaml").resolve()


def load_sweep(name: str) -> Sweep:
    return _Reader().sweep(find_sweep(name))


class _Reader:
    def __init__(self) -> None:
        self.sweeps: dict[Path, Sweep] = {}
        self.reading: set[Path] = set()
        self.source_of: dict[str, Path] = {}

    def sweep(self, path: Path) -> Sweep:
        if path in self.reading:
            raise Refusal(f"{path} includes itself.")
        if len(self.reading) > MAX_NESTING:
            raise Refusal(f"files include one another over the limit of {MAX_NESTING} deep.")
        if path not in self.sweeps:
            self.reading.add(path)
            content = read_yaml(path)
            try:
                file = validated(content)
                beside = _with_folders_beside(file.model_dump(exclude_unset=True), path.parent)
                self.sweeps[path] = self._parse(path, validated(beside))
            except Refusal as refusal:
                raise Refusal(f"{path}: {refusal}") from refusal
            self.reading.remove(path)
        return self.sweeps[path]

    def _others(self, path: Path, names: list[str]) -> list[Sweep]:
        return [self.sweep(find_sweep(name, path.parent)) for name in names]

    def _searched_again(self, winner: TableSpec) -> TableSpec:
        """A winner's values hold for one method's code of one day, so a table takes its search."""
        path = winner.winner_of
        assert path
        found = [x for x in self.sweep(path).tables if x.file == path] if path.is_file() else []
        if not (found and (search := found[0]).is_one_search):
            raise Refusal(
                f"{winner.name} holds the winner of a search that is no longer at {path}. Extend "
                "the search's own file, or give its ranges to a row."
            )
        options = {k: v for k, v in winner.options.items() if k not in search.ranges}
        return replace(
            winner,
            title=search.title,
            note=search.note,
            options=search.options | options,
            ranges=search.ranges,
            trials=winner.trials or search.trials,
            winner_of=None,
        )

    def _parse(self, path: Path, file: SweepFile) -> Sweep:
        name = path.stem
        included = self._others(path, file.include)
        extended = self._others(path, file.extends)
        bases = [table for other in extended for table in other.tables]
        if len(bases) > 1:
            raise Refusal(f"extends takes one table, such as {bases[0].name}, not {len(bases)}.")
        lines = (file.options, *(line.options for line in _lines(file.columns)))
        if file.rows or any("method" in options for options in lines):
            bases = [self._searched_again(base) if base.winner_of else base for base in bases]
        title = file.title or (bases[0].title if bases else name)
        tables = [table for other in included for table in other.tables]
        if file.has_a_table:
            if (other := self.source_of.setdefault(name.lower(), path)) != path:
                raise Refusal(f"{other} and {path} both make a table {name!r}. Rename one.")
            table = _table(name, title, file, bases[0] if bases else None)
            shipped, named = path.parent == SHIPPED.resolve(), _search_behind(path, file)
            search = find_sweep(named, path.parent) if named else table.winner_of
            tables.append(replace(table, shipped=shipped, file=path, winner_of=search))
        if not tables:
            raise Refusal("there is nothing to run. Give options, rows, columns or include.")
        plugins = [each for other in included + extended for each in other.plugins]
        plugins = list(dict.fromkeys(plugins + [(entry, path.parent) for entry in file.plugins]))
        return Sweep(name, title, list({t.name: t for t in tables}.values()), plugins)


def _search_behind(path: Path, file: SweepFile) -> str | None:
    """Winners of earlier releases name it only in their title, and lie in results/NAME/."""
    name = path.stem.removesuffix(WINNER)
    if file.winner_of or file.title != winners_title(name):
        return file.winner_of
    own = f"../../{name}{SUFFIXES[0]}"
    return name if name in shipped_names() and not (path.parent / own).is_file() else own


def winners_title(search: str) -> str:
    return f"The winner of {search}"


def _with_folders_beside(content: Any, folder: Path, key: str = "") -> Any:
    """What lies beside the file, such as data, named from the working directory instead."""
    if isinstance(content, dict):
        return {name: _with_folders_beside(each, folder, name) for name, each in content.items()}
    if isinstance(content, list):
        return [_with_folders_beside(each, folder, key) for each in content]
    is_a_path = key in (*DATA_OPTIONS, *FILE_OPTIONS) and content not in DATASETS
    if not is_a_path or folder == Path.cwd().resolve():
        return content
    is_there = Path.is_file if key in FILE_OPTIONS else Path.is_dir
    beside = content and not Path(content).is_absolute() and is_there(folder / content)
    return f".{os.sep}{os.path.relpath(folder / content)}" if beside else content


def _for_its_method(search: TableSpec, file: SweepFile, rows: list[Line]) -> list[Line]:
    """The rows of a table that extends one search, which tunes only those of its own method."""
    method = search.options.get("method", load_budget(None).method)
    columns = _lines(file.columns) or search.columns
    elsewhere = {key for line in columns for key in line.options} | set(file.options)

    def is_its_own(line: Line) -> bool:
        return (search.options | file.options | line.options).get("method", method) == method

    def tuned(line: Line) -> Line:
        if line.tuned_as or line.trials == 0 or not is_its_own(line):
            return line
        ranges = {k: v for k, v in search.ranges.items() if k not in {*elsewhere, *line.options}}
        return line.model_copy(update={"ranges": ranges | line.ranges})

    missing = [] if any(map(is_its_own, rows)) else [Line(label=method, options={"method": method})]
    return list(map(tuned, missing + rows))


def _table(name: str, title: str, file: SweepFile, base: TableSpec | None) -> TableSpec:
    """Rows, claims, options, ranges and the note add to `base`'s. Other keys replace its own."""
    table = base or TableSpec(name, title, "", {}, [], [Line()], None)
    own_rows = [line for line in _lines(file.rows) if not line.quoted]
    rows = table.rows + own_rows or [Line()]
    if table.ranges and table.rows == [Line()] and own_rows:
        rows, table = _for_its_method(table, file, own_rows), replace(table, ranges={})
    ranges = {k: v for k, v in table.ranges.items() if k not in file.options} | file.ranges
    columns = _lines(file.columns) or table.columns
    _check_size(len(rows) * len(columns))
    row_keys, column_keys = ({key for x in lines for key in x.options} for lines in (rows, columns))
    if both := column_keys & {*row_keys, *(key for line in rows for key in line.ranges)}:
        raise Refusal(f"{min(both)} is set by both rows and columns. Keep one.")
    if any(line.where for line in columns):
        raise Refusal("where is for rows. It chooses their columns.")
    if stray := ROW_KEYS & {key for line in columns for key in line.model_fields_set}:
        raise Refusal(f"{min(stray)} is for rows, and not for columns.")
    idle = [file.trials] if not (file.winner_of or any(line.ranges for line in rows)) else []
    if not ranges and any(idle + [line.trials for line in rows if not line.ranges]):
        raise Refusal(
            "trials is for a search, and there are no ranges. Give some, such as "
            "ranges: {lr: {min: 1e-4, max: 0.01, scale: log}}"
        )
    # An inherited row may well have no place among this file's columns.
    for line in own_rows:
        shared = NO_RECIPE | table.options | file.options
        if not any(Filter(line.where).matches(shared | x.options) for x in columns):
            raise Refusal(f"the where of {line.label or line.options!r} matches no column.")
    for key in file.options if base else ():
        if any(all(key in line.options for line in lines) for lines in (rows, columns)):
            raise Refusal(f"{key} would reach no cell: every row or column sets it. Use --set.")
    for source in (line.published for line in rows + columns if line.published):
        _published(source)
    measure = file.measure or table.measure
    return replace(
        table,
        name=name,
        title=title,
        note=f"{table.note} {file.note}".strip(),
        options=table.options | file.options,
        rows=rows,
        # Other columns may ask other questions than the figures answer.
        quoted=([] if file.columns or QUESTION & file.options.keys() else table.quoted)
        + [line for line in _lines(file.rows) if line.quoted],
        ranges=ranges,
        trials=int(file.trials) if file.trials else table.trials,
        allow_pretrained=table.allow_pretrained + file.allow_pretrained,
        columns=columns,
        published=_published(file.published) if file.published else table.published,
        measure=measure,
        adapts=file.adapts == "yes" if file.adapts else table.adapts,
        gaps=file.gaps == "yes" if file.gaps else table.gaps,
        claims=[replace(claim, inherited=True) for claim in table.claims]
        + [read_claim(entry, MEASURES[measure]) for entry in file.claims],
    )


def _published(source: PublishedTable) -> tuple[str, str]:
    if (found := (source.paper, source.table)) not in published_tables():
        raise unknown("published table", " ".join(found), map(" ".join, published_tables()))
    return found


def _lines(given: Lines | None) -> list[Line]:
    """As they are listed, or every combination of some axes."""
    if not isinstance(given, dict):
        return given or []
    _check_size(math.prod(map(len, given.values())))
    points = itertools.product(*given.values())
    return [Line(options=dict(zip(given, point, strict=True))) for point in points]


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Refusal(f"the axes multiply to {cells:,} cells, over the limit of {MAX_CELLS:,}.")
