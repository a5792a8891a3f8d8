"""The MLflow store, and how this project reads it.

All that a table needs is kept in tags, and so in the database. MLflow finds artifacts by absolute
path, and a store that has moved would lose them.
"""

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, RunInfo, RunTag, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy import create_engine
from sqlalchemy.engine import make_url
from sqlalchemy.exc import SQLAlchemyError

from orchestrator.manifest import Manifest
from orchestrator.tracking.mlflow_internals import (
    ARTIFACTS,
    artifacts_beside,
    local_path,
    repoint_artifacts,
)
from trainers.common.cache import cache_root
from trainers.common.digests import digest
from trainers.common.files import require_locks, require_writable
from trainers.common.formats import check_format
from trainers.errors import Refusal
from trainers.storage.disk import DISK
from trainers.storage.records import Damaged, EvaluationRecord
from trainers.storage.trial_folders import Storage

STORE_FORMAT = 1
FORMAT_TAG = "store_format"
TRIALS = "few-shot trials"
TABLES = "few-shot tables"
DESCRIPTION_TAG = "mlflow.note.content"
DESCRIPTIONS = {
    TRIALS: "One run for each training. The tags table.NAME give its row in each table.",
    TABLES: "One run for each sweep. Its description and its artifacts hold its tables.",
}
DEFAULT_FILE = "mlflow.db"
TRIAL_TAG = "trial_id"
FIRST_STAGE_TAG = "first_stage_trial_id"
TEACHER_TAG = "teacher_trial_id"
PLUGIN_TAG = "plugin_source"
TRAINED_TAG = "trained"
ERROR_TAG = "error"
# On a run that came from a bundle, and so has no model.
IMPORTED_TAG = "imported"
# On a run whose trial is being trained again. The run stands until its successor is whole.
REDO_TAG = "redo"
# In place of TRIAL_TAG, on a run that has a successor but is still of use.
REPLACED_TAG = "replaced_trial_id"
# On an experiment: the database's file when it was last written.
DATABASE_TAG = "database"
# Beside a run's artifacts, once a copy of the database has been found to name them too.
SHARED = "shared"
EVALUATION_TAG = "record.evaluation."
MANIFEST_TAG = "record.manifest"
# Under MLflow's limit for a tag's value, which it enforces by cutting the rest off.
TAG_LENGTH = 7500
NAME_LENGTH = 250


def long_tags(key: str, text: str) -> list[RunTag]:
    """Text of any length as the tags key/0, key/1 and so on. `key` itself, last, counts them."""
    pieces = [text[start : start + TAG_LENGTH] for start in range(0, len(text), TAG_LENGTH)]
    tags = [RunTag(f"{key}/{index}", piece) for index, piece in enumerate(pieces)]
    return [*tags, RunTag(key, str(len(pieces)))]


def read_long_tags(tags: Mapping[str, str], prefix: str) -> Iterator[str]:
    for key, count in tags.items():
        if key.startswith(prefix) and "/" not in key:
            yield "".join(tags[f"{key}/{index}"] for index in range(int(count)))


def evaluations_in(run: Run) -> Iterator[EvaluationRecord]:
    """Without any that is damaged, which then counts as not recorded."""
    for text in read_long_tags(run.data.tags, EVALUATION_TAG):
        with suppress(Damaged):
            yield EvaluationRecord.from_json(text)


def with_earlier_stages(trials: Iterable[str], runs: Mapping[str, Run]) -> set[str]:
    """Of trial ids. `runs` are by trial id too."""
    found = set(trials)
    before = [
        (key, run.data.tags.get(tag, key))
        for key, run in runs.items()
        for tag in (FIRST_STAGE_TAG, TEACHER_TAG)
    ]
    while earlier := {stage for key, stage in before if key in found} - found:
        found |= earlier
    return found


def _manifest(run: Run, text: str) -> Manifest:
    manifest = Manifest.from_json(text)
    if IMPORTED_TAG not in run.data.tags:
        return manifest
    # Raw LaTeX is code, which is run only for its own author.
    return replace(manifest, tables=[replace(x, latex_labels={}) for x in manifest.tables])


def default_uri() -> str:
    return sqlite_uri(Path(DEFAULT_FILE))


def sqlite_uri(file: Path) -> str:
    # SQLAlchemy reads a bare ? or % in a path as URL syntax.
    path = file.absolute().as_posix().replace("%", "%25").replace("?", "%3F")
    return f"sqlite:///{path}"


@cache
def _empty_database() -> bytes:
    """Made elsewhere: MLflow takes many steps, and cannot open what a kill between them leaves."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        draft = Path(folder, DEFAULT_FILE)
        MlflowClient(sqlite_uri(draft)).get_experiment_by_name(TRIALS)
        return draft.read_bytes()


@dataclass
class MlflowStore:
    """Reading creates nothing; the first write creates the store."""

    uri: str = field(default_factory=lambda: os.environ.get("MLFLOW_TRACKING_URI") or default_uri())
    # The run of each evaluation that `evaluations` has returned.
    holders: dict[str, RunInfo] = field(default_factory=dict, init=False, repr=False)
    # And the digests of the plugins behind it.
    plugins: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def file(self) -> Path | None:
        if not self.uri.startswith("sqlite:"):
            return None
        return Path(make_url(self.uri).database or DEFAULT_FILE).absolute()

    @property
    def is_database(self) -> bool:
        return self.uri.startswith(("sqlite", "postgres", "mysql", "mssql"))

    def lock(self) -> FileLock:
        """Keeps two commands on one machine from creating the same thing twice."""
        return FileLock(self._lock_file, is_singleton=True)

    @cached_property
    def _lock_file(self) -> Path:
        file = cache_root() / "locks" / digest(str(self.file or self.uri))
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
            require_locks(file.parent, "")
        except (OSError, Refusal):
            # The cache is full, or cannot lock.
            return Path(tempfile.gettempdir(), f"explainable-fewshot-{digest(str(file))}.lock")
        return file

    @cached_property
    def client(self) -> MlflowClient:
        for noisy in ("mlflow", "alembic"):
            logging.getLogger(noisy).setLevel(logging.WARNING)
        # It logs a traceback for each error that it also raises.
        logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
        # Otherwise a server prints two links for every run, in the middle of the progress.
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        # By default a request to an absent server takes minutes to fail, while every trial waits.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        if self.file:
            self._check_file(self.file)
            # A pooled connection would go on writing to a file that a notebook's user has replaced.
            os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        elif self.uri.startswith(("http://", "https://")):
            self._check_server()
        elif self.is_database:
            self._check_database()
        try:
            with self.lock():
                if self.file and not self.file.exists():
                    DISK.write(self.file, _empty_database())
                client = MlflowClient(self.uri)
                client.get_experiment_by_name(TRIALS)
        except (MlflowException, SQLAlchemyError) as error:
            raise Refusal(
                f"Cannot open the MLflow store: {str(error).splitlines()[0]} "
                "MLFLOW_TRACKING_URI chooses the store."
            ) from error
        return client

    def answers(self) -> bool:
        try:
            self.client.get_experiment_by_name(TRIALS)
        except (MlflowException, SQLAlchemyError):
            return False
        return True

    def _check_server(self) -> None:
        """MLflow would retry a server that is not there for minutes, in silence."""
        try:
            requests.head(self.uri, timeout=10)
        except requests.exceptions.SSLError:
            return  # Something answers, and MLflow has certificate settings of its own.
        except requests.RequestException as error:
            raise Refusal(
                "No MLflow server answers at MLFLOW_TRACKING_URI. Start it, or unset the variable "
                f"to use {DEFAULT_FILE}."
            ) from error

    def _check_database(self) -> None:
        """MLflow would retry for minutes, and then show the address with its password."""
        is_postgres = self.uri.startswith("postgres")
        try:
            patience = {"connect_timeout": 10} if is_postgres else {}
            engine = create_engine(self.uri, connect_args=patience)
            engine.connect().close()
            engine.dispose()
        except ImportError as error:
            remedy = "In the checkout, run: pip install '.[postgres]'" * (error.name == "psycopg")
            raise Refusal(
                f"The database at MLFLOW_TRACKING_URI needs the package {error.name}. {remedy}"
            ) from error
        except (SQLAlchemyError, ValueError) as error:
            cause = str(getattr(error, "orig", None) or "its address is not understood")
            raise Refusal(
                f"Cannot open the database at MLFLOW_TRACKING_URI: {cause.splitlines()[0]}. An "
                "address looks like postgresql://USER:PASSWORD@HOST/DATABASE."
            ) from error

    @staticmethod
    def _check_file(file: Path) -> None:
        """MLflow would retry each of these for minutes."""
        remedy = "Move it away, or set MLFLOW_TRACKING_URI to another store."
        if not file.exists():
            require_writable(file.parent, "Set MLFLOW_TRACKING_URI to another store.")
        elif not file.is_file():
            raise Refusal(f"{file} is not a file. {remedy}")
        else:
            with file.open("rb") as stream:
                if stream.read(6) not in (b"", b"SQLite"):
                    raise Refusal(f"{file} is not an SQLite database. {remedy}")

    def experiment(self, name: str) -> Experiment | None:
        if self.file and not self.file.exists():
            return None
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            return None
        check_format(int(experiment.tags.get(FORMAT_TAG, 1)), STORE_FORMAT, "The MLflow store")
        if experiment.lifecycle_stage != "active":
            raise Refusal(
                f"The MLflow experiment {name!r} was deleted. Bring it back with `mlflow "
                f"experiments restore --experiment-id {experiment.experiment_id}`, or set "
                "MLFLOW_TRACKING_URI to a new store."
            )
        return experiment

    def prepare_for_writing(self) -> None:
        """Refuses experiments that cannot take runs, and follows a store that has moved."""
        if self.file:
            self._check_file(self.file)
        for experiment in filter(None, map(self.experiment, (TRIALS, TABLES))):
            if DESCRIPTION_TAG not in experiment.tags:
                self._describe(experiment.experiment_id, experiment.name)
            if self.file:
                self._follow(self.file, experiment)

    def _follow(self, file: Path, experiment: Experiment) -> None:
        """A database that was copied alone shares its artifacts with the original."""
        repoint_artifacts(file, experiment.experiment_id, experiment.artifact_location)
        if (before := experiment.tags.get(DATABASE_TAG)) == str(file):
            return
        is_beside_it = before and Path(before).name != file.name
        own = self._artifact_root(experiment.experiment_id)
        for uri in (run.info.artifact_uri for run in self.runs(experiment.name, ViewType.ALL)):
            if uri.startswith("file:") and (is_beside_it or not uri.startswith(own)):
                with suppress(OSError):
                    (local_path(uri).parent / SHARED).touch()
        if os.access(file, os.W_OK):
            self.client.set_experiment_tag(experiment.experiment_id, DATABASE_TAG, str(file))

    def _artifact_root(self, experiment_id: str) -> str:
        return f"{self.client.get_experiment(experiment_id).artifact_location.rstrip('/')}/"

    def owns_artifacts(self, run: RunInfo) -> bool:
        """Whether they are this store's alone."""
        uri = run.artifact_uri
        is_shared = uri.startswith("file:") and (local_path(uri).parent / SHARED).exists()
        return not is_shared and uri.startswith(self._artifact_root(run.experiment_id))

    def as_user_of(self, storage: Storage) -> Storage:
        """Under a name that lasts if the two move together, and that no copy of this alone has."""
        created = self.client.get_experiment(self.experiment_id(TRIALS)).creation_time
        place = str(self.file or "")
        if self.file and storage.files == DISK and self.file.anchor == storage.root.anchor:
            place = os.path.relpath(self.file.resolve(), storage.root.resolve())
        return replace(storage, user=digest([created, place]))

    def registered(self) -> str:
        """All that the versions of registered models point at: runs' ids, models' and paths."""
        words, token = list[str](), None
        while True:
            page = self.client.search_model_versions(page_token=token)
            words += (f"{each.run_id} {each.model_id} {each.source}" for each in page)
            if not (token := page.token):
                return " ".join(words)

    def experiment_id(self, name: str) -> str:
        with self.lock():
            if experiment := self.experiment(name):
                return str(experiment.experiment_id)
            # Beside the database, and not in an `mlruns` wherever the command happens to start.
            beside = self.file or Path(DEFAULT_FILE).absolute()
            artifacts = artifacts_beside(beside) if self.is_database else None
            tags = {
                "mlflow.experimentKind": "custom_model_development",
                FORMAT_TAG: str(STORE_FORMAT),
            } | ({DATABASE_TAG: str(self.file)} if self.file else {})
            self._describe(created := self.client.create_experiment(name, artifacts, tags), name)
            return created

    def _describe(self, experiment_id: str, name: str) -> None:
        # A new browser lands on the GenAI pages whatever the experiment's kind.
        link = f"[Show the runs](#/experiments/{experiment_id}/runs?workflowType=machine_learning)."
        self.client.set_experiment_tag(
            experiment_id, DESCRIPTION_TAG, f"{link} {DESCRIPTIONS[name]}"
        )

    def runs(self, name: str, view: int = ViewType.ACTIVE_ONLY, where: str = "") -> Iterator[Run]:
        """Newest first."""
        experiment, token = self.experiment(name), None
        while experiment:
            page = self.client.search_runs(
                [experiment.experiment_id], where, view, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def runs_by_trial(self) -> dict[str, Run]:
        runs = reversed(list(self.runs(TRIALS)))
        return {run.data.tags[TRIAL_TAG]: run for run in runs if TRIAL_TAG in run.data.tags}

    def evaluations(self) -> dict[str, EvaluationRecord]:
        records = {}
        for run in reversed(list(self.runs(TRIALS))):
            for each in evaluations_in(run):
                records[each.evaluation_id], self.holders[each.evaluation_id] = each, run.info
                self.plugins[each.evaluation_id] = run.data.tags.get(PLUGIN_TAG, "").split()
        return records

    def artifact(self, run: RunInfo, name: str, scratch: str) -> Path:
        """Beside the database first, where it is if the folder has moved."""
        within = Path(ARTIFACTS, run.run_id, "artifacts", name)
        if self.file and (beside := self.file.parent / within).exists():
            return beside
        return Path(self.client.download_artifacts(run.run_id, name, scratch))

    def manifests(self) -> list[Manifest]:
        return [manifest for _, manifest in self.sweep_runs()]

    def sweep_runs(self) -> list[tuple[Run, Manifest]]:
        """The one most recently run first, and imported ones last: they must hide no others."""
        runs = sorted(
            self.runs(TABLES),
            key=lambda run: (IMPORTED_TAG in run.data.tags, -(run.info.end_time or 0)),
        )
        texts = ((run, x) for run in runs for x in read_long_tags(run.data.tags, MANIFEST_TAG))
        return [(run, _manifest(run, text)) for run, text in texts]
