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
from trainers.errors import Busy
from trainers.storage.trial_folders import Storage

MODEL = "model.pt"
NEEDED, RUNNING, UNNEEDED, FREED = "needed", "running", "unneeded", "freed"
COLUMNS = ["trial_id", "name", "state", "storage_bytes", "mlflow_bytes"]


@dataclass
class _Holding:
    """A trial's files, or only the model of a run of it that was deleted."""

    trial_id: str
    run: Run
    state: str
    has_the_folder: bool


def _states(snapshot: Snapshot) -> dict[str, str]:
    """Of the trials that must stay."""
    tables = current_tables(snapshot.store.manifests()).values()
    planned = {
        stage for x in tables for each in x.evaluation_ids() for stage in x.stages.get(each, [])
    }
    scored = {snapshot.scored.get(each, "") for x in tables for each in x.evaluation_ids()}
    needed = with_earlier_stages(planned | scored, snapshot.runs)
    running = {key for key, run in snapshot.runs.items() if run.info.status == "RUNNING"}
    # A search has no table until it ends, and then any of its trials may be the winner.
    waiting = snapshot.runs.keys() if running - needed else set()
    return (
        dict.fromkeys(waiting, RUNNING)
        | dict.fromkeys(needed, NEEDED)
        | dict.fromkeys(running, RUNNING)
    )


def _holdings(store: Store) -> list[_Holding]:
    snapshot = Snapshot(store)
    states = _states(snapshot)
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


def disk_use(store: Store, storage: Storage, free: bool) -> pd.DataFrame:
    """A row for each of the store's trials that has files. Folders that it does not know stay."""
    store.prepare_for_writing()
    lines = []
    for each in _holdings(store):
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
