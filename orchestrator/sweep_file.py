"""Reading sweep files. A file defines one table or one search, includes other files, or both."""

import itertools
import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import search_spaces
from orchestrator.claims import Claim, read_claims
from orchestrator.manifest import MEASURES
from orchestrator.published import published_tables
from orchestrator.search.space import Space, read_space
from orchestrator.shapes import as_choice, as_mapping, as_text, as_texts
from trainers.data.benchmarks import DATASETS
from trainers.errors import Refusal, unknown
from trainers.yaml_text import read_yaml

SWEEP_FORMAT = 1
MAX_CELLS = 10_000
SHIPPED = search_spaces.ROOT / "sweeps"
SUFFIXES = (".yaml", ".yml")
SEARCH_KEYS = {"version", "title", "plugins", "options", "note", "ranges", "trials"}
TABLE_KEYS = {"extends", "options", "rows", "columns", "measure", "claims", "published", "note"}
KEYS = {"include", *TABLE_KEYS, *SEARCH_KEYS}


@dataclass(frozen=True)
class Line:
    """A row or a column. Without a label, its options name it."""

    options: dict[str, str]
    label: str | None = None
    # The row of the published table, where that is not the label.
    published_as: str | None = None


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
        if path not in self.sweeps:
            self.reading.add(path)
            content = read_yaml(path)
            try:
                self.sweeps[path] = self._parse(path, as_mapping(content, "the file", KEYS))
            except Refusal as refusal:
                raise Refusal(f"{path}: {refusal}") from refusal
            self.reading.remove(path)
        return self.sweeps[path]

    def _others(self, path: Path, content: dict[str, Any], key: str) -> list[Sweep]:
        names = as_texts(content[key], key) if key in content else []
        others = [self.sweep(find_sweep(name, path.parent)) for name in names]
        if searches := [other.name for other in others if other.space]:
            raise Refusal(f"{searches[0]} is a search, which runs alone. Remove it from {key}.")
        return others

    def _parse(self, path: Path, content: dict[str, Any]) -> Sweep:
        name = path.stem
        if (version := content.get("version", "1")) != str(SWEEP_FORMAT):
            raise Refusal(f"version is {version!r}, and this release reads {SWEEP_FORMAT}.")
        space = _space(content)
        included, extended = (self._others(path, content, key) for key in ("include", "extends"))
        bases = [table for other in extended for table in other.tables]
        if len(bases) > 1:
            raise Refusal(f"extends takes one table, such as {bases[0].name}, not {len(bases)}.")
        title = as_text(content.get("title", bases[0].title if bases else name), "title")
        tables = [table for other in included for table in other.tables]
        if space or TABLE_KEYS & content.keys():
            if (other := self.source_of.setdefault(name.lower(), path)) != path:
                raise Refusal(f"{other} and {path} both make a table {name!r}. Rename one.")
            content = _with_folders_beside(content, path.parent)
            table = _table(name, title, content, bases[0] if bases else None)
            tables.append(replace(table, shipped=path.parent == SHIPPED.resolve()))
        if not tables:
            raise Refusal("there is nothing to run. Give options, rows, columns or include.")
        own = as_texts(content["plugins"], "plugins") if "plugins" in content else []
        plugins = [each for other in included + extended for each in other.plugins]
        plugins = list(dict.fromkeys(plugins + [(entry, path.parent) for entry in own]))
        return Sweep(name, title, list({t.name: t for t in tables}.values()), plugins, space)


def _with_folders_beside(content: Any, folder: Path, key: str = "") -> Any:
    """A user's data set that lies beside the file, named from the working directory instead."""
    if isinstance(content, dict):
        return {name: _with_folders_beside(each, folder, name) for name, each in content.items()}
    if isinstance(content, list):
        return [_with_folders_beside(each, folder, key) for each in content]
    if key != "dataset" or content in DATASETS or folder == Path.cwd().resolve():
        return content
    beside = content and not Path(content).is_absolute() and (folder / content).is_dir()
    return f".{os.sep}{os.path.relpath(folder / content)}" if beside else content


def _space(content: dict[str, Any]) -> Space | None:
    if "ranges" not in content:
        if "trials" in content:
            raise Refusal("trials is for a search, and this file has no ranges.")
        return None
    if stray := content.keys() - SEARCH_KEYS:
        raise Refusal(f"a file with ranges is one search, and cannot have {min(stray)}.")
    return read_space(content["ranges"], content.get("trials"))


def _table(name: str, title: str, content: dict[str, Any], base: TableSpec | None) -> TableSpec:
    """Rows, claims, options and the note add to `base`'s. The other keys replace its own."""
    table = base or TableSpec(name, title, "", {}, [], [Line({})], None)
    rows = table.rows + (_lines(content["rows"], "rows") if "rows" in content else [])
    rows = rows or [Line({})]
    columns = _lines(content["columns"], "columns") if "columns" in content else table.columns
    _check_size(len(rows) * len(columns))
    row_keys, column_keys = ({key for x in lines for key in x.options} for lines in (rows, columns))
    if both := row_keys & column_keys:
        raise Refusal(f"{min(both)} is set by both rows and columns. Keep one.")
    options = _options(content.get("options", {}))
    for key in options if base else ():
        if any(all(key in line.options for line in lines) for lines in (rows, columns)):
            raise Refusal(f"{key} would reach no cell: every row or column sets it. Use --set.")
    measure = as_choice(content.get("measure", table.measure), "measure", tuple(MEASURES))
    return replace(
        table,
        name=name,
        title=title,
        note=f"{table.note} {as_text(content.get('note', ''), 'note')}".strip(),
        options=table.options | options,
        rows=rows,
        columns=columns,
        published=_published(content["published"]) if "published" in content else table.published,
        measure=measure,
        claims=[replace(claim, inherited=True) for claim in table.claims]
        + read_claims(content.get("claims", []), MEASURES[measure]),
    )


def _published(content: object) -> tuple[str, str]:
    source = as_mapping(content, "published", {"paper", "table"})
    paper, table = (as_text(source.get(key), f"published {key}") for key in ("paper", "table"))
    if (paper, table) not in published_tables():
        raise unknown("published table", f"{paper} {table}", map(" ".join, published_tables()))
    return paper, table


def _lines(content: object, key: str) -> list[Line]:
    if isinstance(content, list) and content:
        names = ("label", "published_as")
        entries = [as_mapping(entry, f"each of {key}", {"options", *names}) for entry in content]
        return [
            Line(
                _options(entry.get("options", {})),
                *(as_text(entry[name], name) if name in entry else None for name in names),
            )
            for entry in entries
        ]
    if ranges := [
        name for name, each in as_mapping(content, key).items() if isinstance(each, dict)
    ]:
        raise Refusal(f"{ranges[0]} must be a list under {key}. To search, put it under ranges.")
    axes = {name: as_texts(values, name) for name, values in as_mapping(content, key).items()}
    _check_size(math.prod(map(len, axes.values())))
    return [Line(dict(zip(axes, each, strict=True))) for each in itertools.product(*axes.values())]


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Refusal(f"the axes multiply to {cells:,} cells, over the limit of {MAX_CELLS:,}.")


def _options(content: object) -> dict[str, str]:
    options = as_mapping(content, "options")
    for name, value in options.items():
        if not isinstance(value, str):
            raise Refusal(f"{name} must be one value under options. Vary it under rows or columns.")
    return {name: value.strip() for name, value in options.items()}
