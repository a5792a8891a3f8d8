"""Which of a table's figures came from other code than today's. It imports no plugin."""

from collections.abc import Collection, Mapping
from pathlib import Path

from orchestrator.manifest import Cell, TableManifest
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.plugin_ids import digests_of
from trainers import plugins
from trainers.common.words import listed
from trainers.errors import Refusal
from trainers.storage.identity import Evaluation, saved_config


def plugins_today(file: Path | None, store: MlflowStore) -> set[str] | None:
    """All that a sweep file's plugins go by in the store. None if one of the files is absent."""
    if file is None:
        return None
    try:
        found = [plugins.read(entry, beside) for entry, beside in load_sweep(str(file)).plugins]
    except Refusal:
        return None
    return {digest for each in found for digest in digests_of(each, store)}


def _has_its_id(cell: Cell, seed: int, table: TableManifest) -> bool:
    try:
        config = saved_config(cell.seed_options(seed))
    except Refusal:
        return False
    data = (table.data[name].fingerprint for name in cell.datasets)
    return Evaluation(config, *data).id == cell.evaluations[seed]


def outdated_cells(
    table: TableManifest, ran_with: Mapping[str, list[str]], today: Collection[str] | None
) -> list[Cell]:
    """`ran_with` holds the plugins' digests of each evaluation that is done."""

    def is_outdated(cell: Cell) -> bool:
        for seed, each in enumerate(cell.evaluations):
            if each and ran_with.get(each):
                return today is not None and any(x not in today for x in ran_with[each])
            if each in ran_with:
                return not _has_its_id(cell, seed, table)
        return False

    return list(filter(is_outdated, table.cells))


def notice(cells: list[Cell]) -> str:
    rows = listed(list(dict.fromkeys(cell.row for cell in cells)))
    return f"The code has changed since these rows ran: {rows}." if cells else ""
