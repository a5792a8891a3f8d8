"""A plugin's source among a run's artifacts, in plugins/MODULE/."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from mlflow.entities import RunInfo
from mlflow.exceptions import MlflowException

from orchestrator.tracking.mlflow_store import MlflowStore
from trainers.common.source_files import write_sources

FOLDER = "plugins"


def log_sources(store: MlflowStore, run_id: str, module: str, sources: Mapping[str, bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_sources(sources, Path(folder))
        store.client.log_artifacts(run_id, folder, f"{FOLDER}/{module}")


def read_sources(store: MlflowStore, run: RunInfo, module: str) -> dict[str, bytes]:
    """Empty if the run's artifacts are gone."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            root = store.artifact(run, f"{FOLDER}/{module}", scratch)
        except (MlflowException, OSError):
            return {}
        return {x.relative_to(root).as_posix(): x.read_bytes() for x in sorted(root.rglob("*.py"))}
