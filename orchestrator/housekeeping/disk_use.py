"""What a store's trials take up, and freeing the models that no table needs."""

from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
from mlflow.entities import Run, ViewType

from orchestrator.housekeeping.states import Snapshot
from orchestrator.tables.recall import current_tables
from orchestrator.tracking.mlflow_internals import delete_artifact
from orchestrator.tracking.mlflow_store import TRIAL_TAG, TRIALS, Store, with_earlier_stages
from orchestrator.tracking.served_model import withdraw_model
from orchestrator.tracking.table_tags import in_a_sweep
from trainers.errors import Busy
from trainers.storage.trial_folders import Storage

MODEL = "model.pt"
NEEDED, RUNNING, SEARCHED = "needed", "running", "searched"
UNNEEDED, FREED = "unneeded", "freed"
COLUMNS = ["trial_id", "name", "state", "storage_bytes", "mlflow_bytes"]


@dataclass
class _Holding:
    """A trial's files, or only the model of a run of it that was deleted."""

    trial_id: str
    run: Run
    state: str
    has_the_folder: bool


def _states(snapshot: Snapshot, searches: bool) -> dict[str, str]:
    """Of the trials that must stay."""
    runs, tables = snapshot.runs, current_tables(snapshot.store.manifests()).values()
    needed = {
        stage
        for table in tables
        for each in table.evaluation_ids()
        for stage in (*table.stages.get(each, []), snapshot.scored.get(each, ""))
    }
    # A table may start from a trial's model, whose path holds the trial's id or its run's.
    inits = " ".join({str(cell.options.get("init")) for table in tables for cell in table.cells})
    needed |= {key for key, run in runs.items() if key in inits or run.info.run_id in inits}
    running = {key for key, run in runs.items() if run.info.status == "RUNNING"}
    # Only a table's sweep tags its runs. Nothing here tells whether a search will go on.
    searched = {key for key, run in runs.items() if not in_a_sweep(run.data.tags)}
    if searches and not searched & running:
        searched = set()
    kept = {SEARCHED: searched, NEEDED: needed}
    states = {key: state for state in kept for key in with_earlier_stages(kept[state], runs)}
    stages_of_running = dict.fromkeys(with_earlier_stages(running, runs), NEEDED)
    return stages_of_running | states | dict.fromkeys(running, RUNNING)


def _holdings(store: Store, searches: bool) -> list[_Holding]:
    snapshot = Snapshot(store)
    states = _states(snapshot, searches)
    found = [
        _Holding(key, run, states.get(key, UNNEEDED), True) for key, run in snapshot.runs.items()
    ]
    seen = set(snapshot.runs)
    for run in store.runs(TRIALS, ViewType.DELETED_ONLY):
        if key := run.data.tags.get(TRIAL_TAG):
            # A trial that a table plans may be training again in that folder.
            found.append(_Holding(key, run, UNNEEDED, key not in seen and key not in states))
            seen.add(key)
    return found


def _model_bytes(store: Store, run: Run) -> int:
    files = store.client.list_artifacts(run.info.run_id)
    return sum(each.file_size or 0 for each in files if each.path == MODEL)


def _free(holding: _Holding, store: Store, storage: Storage, in_mlflow: bool) -> str:
    """Its run keeps its scores and curves."""
    with suppress(Busy), storage.lock_by_id(holding.trial_id, wait=False):
        if holding.has_the_folder:
            storage.empty(holding.trial_id)
        if in_mlflow:
            withdraw_model(store, holding.run)
            delete_artifact(holding.run.info.artifact_uri, MODEL, store.uri)
        return FREED
    return RUNNING


def disk_use(store: Store, storage: Storage, free: bool, searches: bool) -> pd.DataFrame:
    """A row for each of the store's trials that has files. Folders that it does not know stay."""
    store.prepare_for_writing()
    lines = []
    for each in _holdings(store, searches):
        # An id names a folder, and another tool may have written anything in that tag.
        if not each.trial_id.isalnum():
            continue
        folder = storage.files.bytes_in(storage.root / each.trial_id) if each.has_the_folder else 0
        model, state = _model_bytes(store, each.run), each.state
        if folder or model:
            if free and state == UNNEEDED:
                state = _free(each, store, storage, bool(model))
            lines.append((each.trial_id, each.run.info.run_name, state, folder, model))
    return pd.DataFrame(lines, columns=COLUMNS)
