"""The command that adds seeds to a sweep's tables."""

import itertools
import re
import shlex

from mlflow.entities import Run

from orchestrator.manifest import ARGUMENTS_TAG, Manifest
from orchestrator.planning.interim_analyses import USUAL_ANALYSES
from orchestrator.planning.limits import MAX_SEEDS
from orchestrator.planning.sweep_file import shipped_names
from orchestrator.tables.aggregate import Table
from orchestrator.tables.recall import arguments_for, version_of
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.sweep_names import Names

# Of a run that was imported, or is of an earlier release.
UNKNOWN_DATA = "# and any --data, which was not recorded"


def _next_seeds(tables: list[Table]) -> int:
    """The next round number, or enough to decide the nearest of the open claims."""
    now = max(figure.planned_seeds for table in tables for figure in table.figures)
    usual = next((count for count in USUAL_ANALYSES if count > now), MAX_SEEDS)
    enough = (x.seeds + x.more_seeds for table in tables for x in table.findings if x.more_seeds)
    return max(usual, min(enough, default=0))


def _arguments(run: Run) -> tuple[tuple[str, ...], str]:
    """Its --only flags, and all the flags that its manifest does not hold."""
    if (given := run.data.tags.get(ARGUMENTS_TAG)) is not None:
        pairs = itertools.pairwise(shlex.split(given))
        return tuple(value for flag, value in pairs if flag == "--only"), given
    only = tuple(filter(None, re.split(r" (?=\w+=)", run.data.params.get("only", ""))))
    return only, " ".join([*(f"--only {shlex.quote(each)}" for each in only), UNKNOWN_DATA])


def adding_seeds(manifest: Manifest, tables: list[Table], store: MlflowStore) -> list[str]:
    """One for each part that ran under its own --only. None if the sweep file is not here."""
    names = Names(store)
    file = names.file_of(manifest.sweep)
    if not (file.exists() if file else manifest.sweep in shipped_names()):
        return []
    versions = {(version_of(each), each.definition) for each in manifest.tables}
    parts: dict[tuple[str, ...], str] = {}
    for run, stored in names.stored:
        if versions & {(version_of(each), each.definition) for each in stored.tables}:
            parts.setdefault(*_arguments(run))
    is_automatic = any(each.interim_analyses for each in manifest.tables)
    count = f"--seeds {'auto --max-seeds ' * is_automatic}{_next_seeds(tables)}"
    start = f"python -m orchestrator.sweep {arguments_for(manifest, file)}"
    whole = [parts[()]] if () in parts else parts.values()
    return [" ".join(filter(None, [start, count, each])) for each in whole]
