"""What MLflow's client has no call for: following a store that has moved, and deleting a file.

MLflow keeps each run's artifact folder as an absolute path.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.tracking._tracking_service import utils as tracking_utils

ARTIFACTS = "mlartifacts"
LOCATIONS = [
    ("runs", "run_uuid", "artifact_uri"),
    ("logged_models", "model_id", "artifact_location"),
]


def artifacts_beside(database: Path) -> str:
    return (database.parent / ARTIFACTS).as_uri()


def local_path(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path))


def repoint_artifacts(database: Path, experiment_id: str, old: str) -> None:
    """Points an experiment at the folder beside its database, if `old` once was that folder."""
    # A process remembers each run's folder by its id alone, which a copied store shares.
    getattr(tracking_utils, "_artifact_repos_cache", {}).clear()
    new = artifacts_beside(database)
    if old == new or not (old.startswith("file:") and old.endswith(f"/{ARTIFACTS}")):
        return
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, key, column in LOCATIONS:
            query = f"SELECT {key}, {column} FROM {table} WHERE experiment_id = ?"
            for name, uri in connection.execute(query, [experiment_id]).fetchall():
                moved = uri.replace(old, new, 1)
                # Where the database was copied alone, the files are still at the old place.
                if local_path(moved).exists() or not local_path(uri).exists():
                    update = f"UPDATE {table} SET {column} = ? WHERE {key} = ?"
                    connection.execute(update, [moved, name])
        update = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?"
        connection.execute(update, [new, experiment_id])


def delete_artifact(folder_uri: str, name: str, tracking_uri: str) -> None:
    get_artifact_repository(folder_uri, tracking_uri).delete_artifacts(name)
