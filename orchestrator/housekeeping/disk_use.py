"""What a store's trials take up, and freeing the models that nothing needs."""

from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
from mlflow.entities import Run, ViewType

from orchestrator.housekeeping.needs import NEEDED, RUNNING, Needs
from orchestrator.housekeeping.states import Snapshot
from orchestrator.tracking.mlflow_internals import delete_artifact
from orchestrator.tracking.mlflow_store import REPLACED_TAG, TRIAL_TAG, TRIALS, MlflowStore
from orchestrator.tracking.served_model import withdraw_model
from trainers.errors import Busy
from trainers.storage.trial_folders import MODEL, Storage

SHARED, UNNEEDED, FREED = "shared", "unneeded", "freed"
COLUMNS = ["trial_id", "name", "state", "storage_bytes", "mlflow_bytes"]


@dataclass
class _Holding:
    """A trial's files, or only the model of a run of it that was deleted or replaced."""

    trial_id: str
    run: Run
    state: str
    has_the_folder: bool


def _holdings(store: MlflowStore, needs: Needs) -> list[_Holding]:
    current, states = needs.snapshot.runs, needs.states
    found = [
        _Holding(key, run, states.get(key) or needs.of(key, run) or UNNEEDED, True)
        for key, run in current.items()
    ]
    seen = set(current)
    for run in store.runs(TRIALS, ViewType.ALL):
        is_deleted = run.info.lifecycle_stage != "active"
        if key := run.data.tags.get(REPLACED_TAG) or (is_deleted and run.data.tags.get(TRIAL_TAG)):
            # A trial that a table plans may be training again in that folder.
            has_the_folder = key not in seen and key not in states
            found.append(_Holding(key, run, needs.of(key, run) or UNNEEDED, has_the_folder))
            seen.add(key)
    # An id names a folder, and another tool may have written anything in that tag.
    return [each for each in found if each.trial_id.isalnum()]


def _model_bytes(store: MlflowStore, run: Run) -> int:
    files = store.client.list_artifacts(run.info.run_id)
    return sum(each.file_size or 0 for each in files if each.path == MODEL)


def _folder_bytes(holding: _Holding, storage: Storage) -> int:
    key, places = holding.trial_id, (storage, storage.staging) if holding.has_the_folder else ()
    return sum(each.files.bytes_in(each.root / key) for each in places if each.written(key))


def _is_the_only_user(storage: Storage, trial_id: str) -> bool:
    return storage.users(trial_id) == {storage.user}


def _free(holding: _Holding, store: MlflowStore, storage: Storage, in_mlflow: bool) -> bool:
    """False if it is in use. Its run keeps its scores and curves."""
    key, places = holding.trial_id, (storage, storage.staging) if holding.has_the_folder else ()
    with suppress(Busy):
        for place in (each for each in places if each.user in each.users(key)):
            with place.lock_by_id(key, wait=False):
                if _is_the_only_user(place, key):
                    place.empty(key)
                place.end_use(key)
        if in_mlflow:
            withdraw_model(store, holding.run)
            delete_artifact(holding.run.info.artifact_uri, MODEL, store.uri)
        return True
    return False


def _is_an_init(holding: _Holding, storage: Storage, needs: Needs) -> bool:
    if not (needs.inits and holding.has_the_folder):
        return False
    return needs.is_an_init(storage.files.read(storage.root / holding.trial_id / MODEL) or b"")


def disk_use(store: MlflowStore, storage: Storage, free: bool, searches: bool) -> pd.DataFrame:
    """A row for each of the store's trials that has files. Folders that it does not know stay."""
    store.prepare_for_writing()
    needs, lines = Needs(Snapshot(store), searches), []
    if holdings := _holdings(store, needs):
        storage = store.as_user_of(storage)
    for each in holdings:
        sizes = _folder_bytes(each, storage), _model_bytes(store, each.run)
        if not any(sizes):
            continue
        state = (
            NEEDED if each.state == UNNEEDED and _is_an_init(each, storage, needs) else each.state
        )
        if state == UNNEEDED:
            owns = _is_the_only_user(storage, each.trial_id), store.owns_artifacts(each.run.info)
            folder, model = (size * is_ours for size, is_ours in zip(sizes, owns, strict=True))
            state, sizes = (UNNEEDED, (folder, model)) if folder or model else (SHARED, sizes)
            if free and not _free(each, store, storage, bool(model)):
                state = RUNNING
            elif free and state == UNNEEDED:
                state = FREED
        lines.append((each.trial_id, each.run.info.run_name, state, *sizes))
    return pd.DataFrame(lines, columns=COLUMNS)
