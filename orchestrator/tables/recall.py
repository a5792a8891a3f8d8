"""Finding a sweep's tables among the stored manifests, whatever today's code would plan."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from orchestrator.manifest import Manifest, TableManifest
from orchestrator.planning.selection import Filter, check_keys
from orchestrator.planning.sweep_file import load_sweep, shipped_names
from trainers.common.files import from_here
from trainers.common.yaml_text import SUFFIXES
from trainers.errors import Refusal
from trainers.options import spelled


def _key(table: TableManifest) -> tuple[str, bool]:
    return table.name, table.own_options is None


def file_of(sweep: str) -> Path | None:
    """None for a name, and for a file that is not there."""
    is_there = sweep.lower().endswith(SUFFIXES) and Path(sweep).exists()
    return Path(sweep).resolve() if is_there else None


def _table_keys(
    sweep: str, stem: str, manifests: list[Manifest], name_of: Callable[[Path], str]
) -> list[tuple[str, bool]]:
    """Each table's name, and whether it is a shipped one."""
    if sweep in shipped_names() or file_of(sweep):
        return [
            (name_of(table.file) if table.file and not table.shipped else table.name, table.shipped)
            for table in load_sweep(sweep).tables
        ]
    stored = (_key(table) for each in manifests if each.sweep == stem for table in each.tables)
    return list(dict.fromkeys(stored))


def flags_of(table: TableManifest) -> str:
    overrides = (f"--set {shlex.quote(f'{k}={v}')}" for k, v in table.overrides.items())
    return " ".join([f"--budget {shlex.quote(table.budget)}", *overrides])


def arguments_for(manifest: Manifest, file: Path | None = None) -> str:
    """What `report` needs to find it again."""
    shipped = manifest.sweep in shipped_names() and all(_key(t)[1] for t in manifest.tables)
    name = manifest.sweep if shipped else f"{manifest.sweep}{SUFFIXES[0]}"
    if file:
        name = str(from_here(file, Path.cwd().resolve()))
    name = f"./{name}" if name.startswith("-") else name
    overrides = {key: value for each in manifest.tables for key, value in each.overrides.items()}
    return f"{shlex.quote(name)} {flags_of(replace(manifest.tables[0], overrides=overrides))}"


def version_of(table: TableManifest) -> object:
    return _key(table), flags_of(table)


def current_tables(manifests: list[Manifest]) -> dict[object, TableManifest]:
    """Each table as it last ran with each budget and overrides. `manifests`: newest first."""
    versions = defaultdict(list)
    for table in (table for each in manifests for table in each.tables):
        versions[version_of(table)].append(table)
    return {key: reduce(TableManifest.completed_by, each) for key, each in versions.items()}


def _select(table: TableManifest, keep: Filter, seeds: int | None) -> TableManifest:
    """A cell that matches stays, to read as missing if it never ran."""
    cells = []
    for cell in table.cells:
        ids = cell.evaluations[:seeds]
        wanted = [keep.matches(cell.seed_options(index)) for index in range(len(ids))]
        if any(wanted):
            ids = [each if kept else None for each, kept in zip(ids, wanted, strict=True)]
            cells.append(replace(cell, evaluations=ids))
    return table.with_cells(cells)


def recall(
    sweep: str,
    manifests: list[Manifest],
    budget: str | None,
    given: Mapping[str, str],
    only: Sequence[str],
    seeds: int | None,
    name_of: Callable[[Path], str] = lambda file: file.stem,
) -> Manifest:
    """Each table as it last ran with this budget and these overrides. `manifests`: newest first."""
    stem = name_of(Path(sweep)) if sweep.lower().endswith(SUFFIXES) else sweep
    keys = _table_keys(sweep, stem, manifests, name_of)
    stored = [table for table in current_tables(manifests).values() if _key(table) in keys]
    if not stored:
        raise Refusal(
            f"The MLflow store holds no table of {sweep!r}. Run the sweep first, or set "
            "MLFLOW_TRACKING_URI to the store that it used."
        )
    check_keys(given, [cell.options for table in stored for cell in table.cells])

    def ran_with_them(table: TableManifest) -> bool:
        known = {key for cell in table.cells for key in cell.options}
        ran_with = {key: spelled(value) for key, value in table.overrides.items()}
        return ran_with == {key: spelled(value) for key, value in given.items() if key in known}

    matching = list(filter(ran_with_them, stored))
    budget = budget or (matching or stored)[0].budget
    versions = [[t for t in matching if (_key(t), t.budget) == (key, budget)] for key in keys]
    tables = [each[0] for each in versions if each]
    if not tables:
        ran = "; ".join(dict.fromkeys(map(flags_of, stored)))
        raise Refusal(f"{stem} has not run with those flags. The store has it with: {ran}")
    candidates = [
        cell.seed_options(index)
        for table in tables
        for cell in table.cells
        for index, each in enumerate(cell.evaluations)
        if each
    ]
    keep = Filter.read("--only", only, candidates)
    tables = [_select(table, keep, seeds) for table in tables]
    # A file that has not run itself may include others that have.
    return Manifest.of(Path(stem).name, [name for name, _ in keys], tables)
