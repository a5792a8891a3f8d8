"""Copying a trained trial's files between the storage and its MLflow run."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from trainers.errors import StorageFault
from trainers.identity import Trial
from trainers.storage import Storage


def _files(storage: Storage, trial: Trial) -> tuple[Path, Path]:
    return storage.model(trial), storage.training_file(trial)


def copy_to_run(storage: Storage, trial: Trial, client: MlflowClient, run_id: str) -> None:
    log_files(storage, _files(storage, trial), client, run_id)


def log_files(storage: Storage, paths: Iterable[Path], client: MlflowClient, run_id: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            if (content := storage.files.read(path)) is None:
                raise StorageFault(f"{storage.files.name(path)} has vanished")
            Path(folder, path.name).write_bytes(content)
            client.log_artifact(run_id, str(Path(folder, path.name)))


def copy_from_run(storage: Storage, trial: Trial, client: MlflowClient, run_id: str) -> bool:
    """Whether MLflow still had them."""
    with tempfile.TemporaryDirectory() as folder:
        for path in _files(storage, trial):
            try:
                copy = client.download_artifacts(run_id, path.name, folder)
            except (MlflowException, OSError):
                client.get_run(run_id)  # Raises if it is the server that is gone.
                return False
            storage.files.write(path, Path(copy).read_bytes())
    return True
