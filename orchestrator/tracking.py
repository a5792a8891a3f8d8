"""Recording trials in MLflow, one run each. Only the driver does this."""

import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag, ViewType

import trainers
from orchestrator.artifacts import copy_from_run, copy_to_run, log_files
from orchestrator.names import metric_suffix, trial_name
from orchestrator.outages import cause_of
from orchestrator.progress import say
from orchestrator.store import (
    EVALUATION_TAG,
    IMPORTED_TAG,
    NAME_LENGTH,
    TRAINED_TAG,
    TRIAL_TAG,
    TRIALS,
    Store,
    evaluations_in,
    long_tags,
)
from trainers.identity import Evaluation, Trial
from trainers.options import Role, show
from trainers.records import EvaluationRecord, Point, TrainingRecord
from trainers.storage import Storage

ERROR_TAG = "error"
STOPPED_TAG = "stopped_early"
PAUSE_SECONDS = 30
# A batch costs MLflow about as much as one point, and a quick trial's points would queue up.
SECONDS_BETWEEN_BATCHES = 5


@cache
def git_commit() -> str | None:
    """Of this project's checkout, marked if it has uncommitted changes."""
    checkout = Path(trainers.__file__).parents[1]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except FileNotFoundError:
        return None


def _metrics(values: dict[str, float], step: int = 0) -> list[Metric]:
    return [Metric(name, value, int(time.time() * 1000), step) for name, value in values.items()]


@dataclass
class _Curve:
    steps: set[int]
    unsent: list[Metric] = field(default_factory=list)
    sent_at: float = field(default_factory=time.monotonic)

    def add(self, points: Iterable[Point]) -> None:
        for point in points:
            if (step := int(point["step"])) not in self.steps:
                self.steps.add(step)
                self.unsent += [each for each in _metrics(point, step) if each.key != "step"]


class Tracker:
    def __init__(self, store: Store, storage: Storage, budget: str) -> None:
        self.store = store
        self.storage = storage
        self.budget = budget
        self.run_ids: dict[str, str] = {}
        self.trained: set[str] = set()
        self.evaluated: set[str] = set()
        self.imported: set[str] = set()
        # Trials whose only runs a user deleted: they are to be done again.
        self.deleted: set[str] = set()
        self.running: dict[str, _Curve] = {}
        self._missed: deque[Callable[[], None]] = deque()
        self._try_again_at = 0.0
        for run in reversed(list(store.runs(TRIALS, ViewType.ALL))):
            if run.info.lifecycle_stage == "active":
                self._adopt(run)
            elif TRIAL_TAG in run.data.tags and TRAINED_TAG in run.data.tags:
                self.deleted.add(run.data.tags[TRIAL_TAG])
        self.deleted -= self.run_ids.keys()

    def attempt(self, log: Callable[[], None]) -> None:
        """An error here would end every running trial, so what cannot be sent now waits."""
        self._missed.append(log)
        if time.monotonic() >= self._try_again_at:
            self.catch_up()

    def catch_up(self) -> None:
        while self._missed:
            try:
                self._missed[0]()
            except Exception as error:
                if not self._try_again_at:
                    cause = cause_of(error)
                    say(f"MLflow failed ({cause}). Training goes on, and is recorded later.")
                self._try_again_at = time.monotonic() + PAUSE_SECONDS
                if not self.store.answers():
                    return
                # It refuses this one, which must not hold up the rest. The storage has the results.
            self._missed.popleft()

    def _adopt(self, run: Run) -> None:
        if trial_id := run.data.tags.get(TRIAL_TAG):
            self.run_ids[trial_id] = run.info.run_id
            self.evaluated |= {each.evaluation_id for each in evaluations_in(run)}
            if TRAINED_TAG in run.data.tags:
                self.trained.add(trial_id)
            if IMPORTED_TAG in run.data.tags:
                self.imported.add(trial_id)

    def _run_id(self, trial: Trial) -> str:
        if trial.id not in self.run_ids:
            with self.store.lock():
                # Another sweep may have started it since this one looked.
                where = f"tags.{TRIAL_TAG} = '{trial.id}'"
                self._adopt(next(self.store.runs(TRIALS, where=where), None) or self._create(trial))
        return self.run_ids[trial.id]

    def _create(self, trial: Trial) -> Run:
        tags = {
            TRIAL_TAG: trial.id,
            "budget": self.budget,
            "data_fingerprint": trial.fingerprint,
            "first_stage_trial_id": trial.parent.id if trial.parent else None,
            "plugin_source": " ".join(trial.plugins),
            "mlflow.source.name": "orchestrator.sweep",
            "mlflow.source.git.commit": git_commit(),
        }
        return self.store.client.create_run(
            self.store.experiment_id(TRIALS),
            tags={key: value for key, value in tags.items() if value},
            run_name=trial_name(trial, self.budget)[:NAME_LENGTH],
        )

    def log_points(self, trial: Trial, points: Iterable[Point]) -> None:
        """Skips steps that are already there, which a restart sends again."""
        self._run_id(trial)
        if trial.id in self.trained:
            return  # Another sweep has recorded it.
        curve = self._curve(trial)
        curve.add(points)
        if time.monotonic() - curve.sent_at > SECONDS_BETWEEN_BATCHES:
            self._send(trial.id)

    def _curve(self, trial: Trial) -> _Curve:
        if trial.id not in self.running:
            client, run_id = self.store.client, self._run_id(trial)
            client.update_run(run_id, "RUNNING")
            values = trial.config.values(Role.TRAINING)
            client.log_batch(run_id, params=[Param(k, show(v)) for k, v in values.items()])
            data = Dataset(trial.config.dataset, trial.fingerprint, "local", source="{}")
            client.log_inputs(run_id, [DatasetInput(data)])
            self.running[trial.id] = _Curve(self._steps_recorded(run_id))
        return self.running[trial.id]

    def _steps_recorded(self, run_id: str) -> set[int]:
        return {metric.step for metric in self.store.client.get_metric_history(run_id, "loss")}

    def _refresh(self, trial_id: str) -> None:
        """Learns what another sweep has recorded, or that a user has deleted the run."""
        if trial_id not in self.run_ids:
            return
        run = self.store.client.get_run(self.run_ids[trial_id])
        if run.info.lifecycle_stage != "active":
            self._disown(trial_id, run)
            return
        self._adopt(run)
        if trial_id in self.trained:
            self.running.pop(trial_id, None)
            if run.info.status != "FINISHED":
                self.store.client.set_terminated(run.info.run_id)

    def _disown(self, trial_id: str, run: Run) -> None:
        del self.run_ids[trial_id]
        self.running.pop(trial_id, None)
        self.trained.discard(trial_id)
        self.imported.discard(trial_id)
        self.evaluated -= {each.evaluation_id for each in evaluations_in(run)}

    def _send(self, trial_id: str) -> None:
        curve = self.running[trial_id]
        if curve.unsent:
            self.store.client.log_batch(self.run_ids[trial_id], curve.unsent)
        curve.unsent, curve.sent_at = [], time.monotonic()

    def _end(self, trial_id: str, status: str) -> None:
        self._send(trial_id)
        self.store.client.set_terminated(self.run_ids[trial_id], status)
        del self.running[trial_id]

    def log_finished(self, evaluations: Iterable[Evaluation]) -> None:
        """Records whatever the storage holds of these and MLflow does not."""
        for evaluation in evaluations:
            for trial in evaluation.trial.chain:
                self.log_trained(trial)
            if evaluation.id not in self.evaluated and (
                record := self.storage.evaluation(evaluation)
            ):
                with self.store.lock():
                    self._refresh(evaluation.trial.id)
                    self.log_trained(evaluation.trial)
                    if evaluation.trial.id in self.trained and evaluation.id not in self.evaluated:
                        self._log_evaluation(evaluation, record)

    def supersedes_import(self, trial: Trial) -> bool:
        """A model trained here is not the one that an imported run's scores came from."""
        return trial.id in self.imported and self.storage.training(trial) is not None

    def log_trained(self, trial: Trial) -> None:
        if self.supersedes_import(trial):
            self._delete_run(trial)
        if trial.id not in self.trained and (training := self.storage.training(trial)):
            with self.store.lock():
                self._refresh(trial.id)
                run_id = self._run_id(trial)
                if trial.id not in self.trained:
                    self._log_training(trial, run_id, training)

    def _log_training(self, trial: Trial, run_id: str, record: TrainingRecord) -> None:
        client = self.store.client
        self._curve(trial)
        # Afresh, as another sweep may have sent some of its points.
        self.running[trial.id] = _Curve(self._steps_recorded(run_id))
        self.running[trial.id].add(record.history)
        copy_to_run(self.storage, trial, client, run_id)
        figures = {
            "best_step": record.best_step,
            "best_val_accuracy": record.val_accuracy,
            "train_seconds": record.seconds,
        }
        tags = {f"version.{name}": version for name, version in record.versions.items()}
        tags |= {"hardware": record.hardware, "resumed": str(record.resumed).lower()}
        client.log_batch(run_id, _metrics(figures), tags=[RunTag(*pair) for pair in tags.items()])
        self._finish(trial)
        # Last, so that whatever was cut short above is sent again.
        client.set_tag(run_id, TRAINED_TAG, "true")
        self.trained.add(trial.id)

    def _finish(self, trial: Trial) -> None:
        client, run_id = self.store.client, self._run_id(trial)
        for outdated in {ERROR_TAG, STOPPED_TAG} & client.get_run(run_id).data.tags.keys():
            client.delete_tag(run_id, outdated)
        self._end(trial.id, "FINISHED")

    def _log_evaluation(self, evaluation: Evaluation, record: EvaluationRecord) -> None:
        suffix = metric_suffix(evaluation)
        figures = {
            f"test_accuracy{suffix}": record.accuracy,
            f"test_ci95{suffix}": record.ci95,
            f"test_seconds{suffix}": record.test_seconds,
        }
        figures |= {f"{name}{suffix}": mean for name, mean in record.mean_scores.items()}
        client, run_id = self.store.client, self._run_id(evaluation.trial)
        pictures = (self.storage.folder(evaluation.trial) / name for name in record.pictures)
        log_files(self.storage, filter(self.storage.files.exists, pictures), client, run_id)
        tags = long_tags(EVALUATION_TAG + evaluation.id, record.to_json())
        client.log_batch(run_id, _metrics(figures), tags=tags)
        self.evaluated.add(evaluation.id)

    def log_failure(self, trial: Trial, reason: str) -> None:
        """A trained trial that failed only at being scored one way stays finished."""
        self.store.client.set_tag(self._run_id(trial), ERROR_TAG, reason)
        if trial.id not in self.trained:
            self.log_points(trial, [])
            self._end(trial.id, "FAILED")

    def log_stopped(self, trial: Trial) -> None:
        """For a trial that a search gave up. It has no model, so no table can use it."""
        if trial.id in self.running:
            self.store.client.set_tag(self._run_id(trial), STOPPED_TAG, "true")
            self._end(trial.id, "KILLED")

    def close(self) -> None:
        """Leaves none of this command's runs RUNNING."""
        for trial_id in list(self.running):
            self._refresh(trial_id)
            if trial_id in self.running:
                self._end(trial_id, "KILLED")

    def forget(self, trial: Trial) -> None:
        """Drops a trial's files, and moves its run to MLflow's deleted runs."""
        self.storage.forget(trial)
        self._delete_run(trial)

    def _delete_run(self, trial: Trial) -> None:
        if run_id := self.run_ids.get(trial.id):
            self._disown(trial.id, self.store.client.get_run(run_id))
            self.store.client.delete_run(run_id)

    def restore(self, trial: Trial) -> bool:
        """Puts a recorded trial's model back in the storage, if MLflow still has it."""
        return copy_from_run(self.storage, trial, self.store.client, self.run_ids[trial.id])
