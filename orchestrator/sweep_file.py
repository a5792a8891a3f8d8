"""Reading sweep files. A file defines one table, includes other files, or does both."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import search_spaces
from orchestrator.published import published_tables
from trainers.errors import Refusal, unknown
from trainers.yaml_text import read_yaml

SWEEP_FORMAT = 1
MAX_CELLS = 10_000
SHIPPED = search_spaces.ROOT / "sweeps"
SUFFIXES = (".yaml", ".yml")
TABLE_KEYS = {"options", "rows", "columns", "published", "note"}
KEYS = {"version", "title", "include", *TABLE_KEYS}


@dataclass(frozen=True)
class Line:
    """A row or a column. Without a label, its options name it."""

    options: dict[str, str]
    label: str | None = None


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


@dataclass(frozen=True)
class Sweep:
    name: str
    title: str
    tables: list[TableSpec]


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def find_sweep(name: str, beside: Path = Path()) -> Path:
    if name.lower().endswith(SUFFIXES):
        return (beside / name).resolve()
    if name not in shipped_names():
        raise unknown("sweep", name, shipped_names())
    return (SHIPPED / f"{name}.yaml").resolve()


def load_sweep(name: str) -> Sweep:
    path = find_sweep(name)
    tables: dict[Path, TableSpec | None] = {}
    title = _collect(path, tables, ())
    by_name: dict[str, Path] = {}
    for source in (source for source, table in tables.items() if table):
        if (other := by_name.setdefault(source.stem.lower(), source)) != source:
            raise Refusal(f"{other} and {source} both make a table {source.stem!r}. Rename one.")
    return Sweep(path.stem, title, [table for table in tables.values() if table])


def _collect(path: Path, tables: dict[Path, TableSpec | None], including: tuple[Path, ...]) -> str:
    """Adds the tables of a file and of those it includes, and returns its title."""
    if path in including:
        raise Refusal(f"{path} includes itself.")
    content = read_yaml(path)
    try:
        if path.stem.lower() in shipped_names() and path.parent != SHIPPED.resolve():
            raise Refusal("a shipped sweep has this name, and results go by name. Rename the file.")
        content = _mapping(content, "the file", KEYS)
        if (version := content.get("version", "1")) != str(SWEEP_FORMAT):
            raise Refusal(f"version is {version!r}, and this release reads {SWEEP_FORMAT}.")
        title = _text(content.get("title", path.stem), "title")
        names = _texts(content["include"], "include") if "include" in content else []
        included = [find_sweep(name, path.parent) for name in names]
        table = _table(path.stem, title, content) if TABLE_KEYS & content.keys() else None
        if not (table or included):
            raise Refusal("there is nothing to run. Give options, rows, columns or include.")
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from refusal
    for other in included:
        if other not in tables:
            _collect(other, tables, (*including, path))
    tables[path] = table
    return title


def _table(name: str, title: str, content: dict[str, Any]) -> TableSpec:
    rows, columns = (_lines(content.get(key, {}), key) for key in ("rows", "columns"))
    _check_size(len(rows) * len(columns))
    row_keys, column_keys = ({key for x in lines for key in x.options} for lines in (rows, columns))
    if both := row_keys & column_keys:
        raise Refusal(f"{min(both)} is set by both rows and columns. Keep one.")
    published = None
    if "published" in content:
        source = _mapping(content["published"], "published", {"paper", "table"})
        paper, table = (_text(source.get(key), f"published {key}") for key in ("paper", "table"))
        if (published := (paper, table)) not in published_tables():
            raise unknown("published table", f"{paper} {table}", map(" ".join, published_tables()))
    note = _text(content.get("note", ""), "note")
    options = _options(content.get("options", {}))
    return TableSpec(name, title, note, options, rows, columns, published)


def _lines(content: object, key: str) -> list[Line]:
    if isinstance(content, list) and content:
        entries = [_mapping(entry, f"each of {key}", {"label", "options"}) for entry in content]
        return [
            Line(
                _options(entry.get("options", {})),
                _text(entry["label"], "label") if "label" in entry else None,
            )
            for entry in entries
        ]
    axes = {name: _texts(values, name) for name, values in _mapping(content, key).items()}
    _check_size(math.prod(map(len, axes.values())))
    return [Line(dict(zip(axes, each, strict=True))) for each in itertools.product(*axes.values())]


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Refusal(f"the axes multiply to {cells:,} cells, over the limit of {MAX_CELLS:,}.")


def _options(content: object) -> dict[str, str]:
    options = _mapping(content, "options")
    for name, value in options.items():
        if not isinstance(value, str):
            raise Refusal(f"{name} must be one value under options. Vary it under rows or columns.")
    return {name: value.strip() for name, value in options.items()}


def _mapping(content: object, what: str, keys: set[str] | None = None) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise Refusal(f"{what} must hold `key: value` pairs.")
    for key in content:
        if keys and key not in keys:
            raise unknown("key", key, keys)
    return content


def _text(content: object, what: str) -> str:
    if not isinstance(content, str):
        raise Refusal(f"{what} must be one value.")
    return " ".join(content.split())


def _texts(content: object, what: str) -> list[str]:
    values = content if isinstance(content, list) else [content]
    if not values:
        raise Refusal(f"{what} lists no values.")
    return [_text(value, f"each value of {what}") for value in values]
