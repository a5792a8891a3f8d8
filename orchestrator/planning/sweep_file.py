"""Reading sweep files. A file defines one table or one search, includes other files, or both."""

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

SHIPPED = search_spaces.ROOT / "sweeps"
# What a row's `where` sees in a table that names none.
NO_RECIPE = {"recipe": AUTO}
FILE_OPTIONS = ("init", "recipe")
# The options that say which question a figure answers.
QUESTION = {"task", "test_classes", *TESTED, *TESTED.values()}


@dataclass(frozen=True)
class Space:
    """What a search draws from."""

    ranges: dict[str, Range]
    trials: int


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
    file: Path | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Sweep:
    name: str
    title: str
    tables: list[TableSpec]
    # Each as written, with the folder of the file that names it. Reading imports none.
    plugins: list[tuple[str, Path]] = field(default_factory=list)
    # For a search, whose one table its winner fills.
    space: Space | None = None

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

    def _others(self, path: Path, names: list[str], key: str) -> list[Sweep]:
        others = [self.sweep(find_sweep(name, path.parent)) for name in names]
        if searches := [other.name for other in others if other.space]:
            raise Refusal(f"{searches[0]} is a search, which runs alone. Remove it from {key}.")
        return others

    def _parse(self, path: Path, file: SweepFile) -> Sweep:
        name = path.stem
        included = self._others(path, file.include, "include")
        extended = self._others(path, file.extends, "extends")
        bases = [table for other in extended for table in other.tables]
        if len(bases) > 1:
            raise Refusal(f"extends takes one table, such as {bases[0].name}, not {len(bases)}.")
        title = file.title or (bases[0].title if bases else name)
        tables = [table for other in included for table in other.tables]
        if file.has_a_table:
            if (other := self.source_of.setdefault(name.lower(), path)) != path:
                raise Refusal(f"{other} and {path} both make a table {name!r}. Rename one.")
            table = _table(name, title, file, bases[0] if bases else None)
            tables.append(replace(table, shipped=path.parent == SHIPPED.resolve(), file=path))
        if not tables:
            raise Refusal("there is nothing to run. Give options, rows, columns or include.")
        plugins = [each for other in included + extended for each in other.plugins]
        plugins = list(dict.fromkeys(plugins + [(entry, path.parent) for entry in file.plugins]))
        space = Space(file.ranges, int(file.trials)) if file.ranges else None
        return Sweep(name, title, list({t.name: t for t in tables}.values()), plugins, space)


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


def _table(name: str, title: str, file: SweepFile, base: TableSpec | None) -> TableSpec:
    """Rows, claims, options and the note add to `base`'s. The other keys replace its own."""
    table = base or TableSpec(name, title, "", {}, [], [Line()], None)
    own_rows = [line for line in _lines(file.rows) if not line.quoted]
    rows = table.rows + own_rows or [Line()]
    columns = _lines(file.columns) or table.columns
    _check_size(len(rows) * len(columns))
    row_keys, column_keys = ({key for x in lines for key in x.options} for lines in (rows, columns))
    if both := row_keys & column_keys:
        raise Refusal(f"{min(both)} is set by both rows and columns. Keep one.")
    if any(line.where for line in columns):
        raise Refusal("where is for rows. It chooses their columns.")
    if any(line.quoted for line in columns):
        raise Refusal("quoted is for rows.")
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
