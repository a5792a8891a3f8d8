"""Writing trials to MLflow, one run each. It records what it is given, and decides nothing."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag

import trainers
from orchestrator.tracking.mlflow_store import (
    ERROR_TAG,
    EVALUATION_TAG,
    FIRST_STAGE_TAG,
    PLUGIN_TAG,
    REDO_TAG,
    REPLACED_TAG,
    TAG_LENGTH,
    TEACHER_TAG,
    TRAINED_TAG,
    TRIAL_TAG,
    TRIALS,
    MlflowStore,
    evaluations_in,
    long_tags,
)
from orchestrator.tracking.plugin_sources import log_sources
from orchestrator.tracking.run_names import (
    GIVEN_NAME_TAG,
    NAME_TAG,
    chain_labels,
    is_ours_to_rename,
    metric_suffix,
    run_name,
)
from orchestrator.tracking.served_model import (
    MODEL_TAG,
    describe_model,
    is_among,
    log_model,
    withdraw_model,
)
from orchestrator.tracking.table_tags import merged, uses_among
from orchestrator.tracking.trial_facts import (
    COMMIT_TAG,
    DIRTY_TAG,
    REMOTE_TAG,
    SOURCE_TAG,
    STOPPED_TAG,
    VERSION_TAG,
    commit_tags,
)
from orchestrator.tracking.trial_runs import TrialRuns
from trainers import plugins
from trainers.common.commits import Commit
from trainers.common.digests import digest
from trainers.options import Role, show
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import EvaluationRecord, Point, TrainingRecord

DEBUG_TAG = "debug_command"
OUR_COMMIT_TAG = f"{VERSION_TAG}commit"
# A digest of the evaluations whose figures the run's logged model has.
DESCRIBED_TAG = "model_described"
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
        for point in filter(None, points):
            if (step := int(point["step"])) not in self.steps:
                self.steps.add(step)
                self.unsent += [each for each in _metrics(point, step) if each.key != "step"]


class Tracker:
    def __init__(
        self,
        store: MlflowStore,
        budget: str,
        uses: Mapping[str, dict[str, str]] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """By trial id: its tags for the tables that use it, and what sets it apart in them."""
        self.store, self.uses, self.labels = store, uses or {}, dict(labels or {})
        self.budget = budget
        self.runs = TrialRuns(store)
        self.running: dict[str, _Curve] = {}

    def introduce(self, trial: Trial, label: str) -> None:
        """Before its run is made, for a trial that is in no table."""
        self.labels |= chain_labels(trial, label) | self.labels

    def _name(self, trial: Trial) -> str:
        return run_name(trial, self.budget, self.labels.get(trial.id, ""))

    def _run_id(self, trial: Trial) -> str:
        if trial.id not in self.runs.run_ids:
            with self.store.lock():
                # Another sweep may have started it since this one looked.
                found = self._runs_of(trial)
                self.runs.add(found[0] if found else self._create(trial))
        return self.runs.run_ids[trial.id]

    def _runs_of(self, trial: Trial) -> list[Run]:
        return list(self.store.runs(TRIALS, where=f"tags.{TRIAL_TAG} = '{trial.id}'"))

    def _create(self, trial: Trial, earlier_uses: Mapping[str, str] | None = None) -> Run:
        tags = {
            TRIAL_TAG: trial.id,
            "budget": self.budget,
            "data_fingerprint": trial.fingerprint,
            FIRST_STAGE_TAG: trial.parent.id if trial.parent else None,
            TEACHER_TAG: trial.teacher.id if trial.teacher else None,
            PLUGIN_TAG: " ".join(trial.plugins),
            "mlflow.source.name": "orchestrator.sweep",
            OUR_COMMIT_TAG: git_commit(),
            GIVEN_NAME_TAG: (name := self._name(trial)),
            **(earlier_uses or {}),
            **merged(earlier_uses or {}, self.uses.get(trial.id, {})),
        }
        return self.store.client.create_run(
            self.store.experiment_id(TRIALS),
            tags={key: value for key, value in tags.items() if value},
            run_name=name,
        )

    def _set_tags(self, trial: Trial, tags: Mapping[str, str]) -> None:
        held = self.runs.tags[trial.id]
        if new := {key: value for key, value in tags.items() if value and value != held.get(key)}:
            self.store.client.log_batch(self._run_id(trial), tags=[RunTag(*x) for x in new.items()])
            held |= new

    def _log_origin(self, trial: Trial, commit: Commit | None, tags: Mapping[str, str]) -> None:
        """In place of an earlier attempt's."""
        held, wanted = self.runs.tags[trial.id], commit_tags(commit)
        for outdated in {COMMIT_TAG, DIRTY_TAG, REMOTE_TAG} & held.keys() - wanted.keys():
            self.store.client.delete_tag(self._run_id(trial), outdated)
            del held[outdated]
        self._set_tags(trial, {**wanted, **tags})
        self._log_sources(trial)

    def _log_sources(self, trial: Trial) -> None:
        for plugin in plugins.behind(*trial.config.every_stage):
            held = self.runs.tags[trial.id].get(tag := SOURCE_TAG + plugin.module)
            # A finished run keeps the comments and the line numbers that it ran with.
            if not held or (held != plugin.digest and trial.id not in self.runs.trained):
                log_sources(self.store, self._run_id(trial), plugin.module, plugin.sources)
                self._set_tags(trial, {tag: plugin.digest})

    def log_start(
        self, trial: Trial, hardware: str, versions: Mapping[str, str], commit: Commit | None
    ) -> None:
        self.log_points(trial, [])
        if trial.id not in self.runs.trained:
            tags = {VERSION_TAG + name: version for name, version in versions.items()}
            tags |= {"hardware": hardware, OUR_COMMIT_TAG: git_commit() or ""}
            self._log_origin(trial, commit, tags)

    def log_points(self, trial: Trial, points: Iterable[Point]) -> None:
        """Skips steps that are already there, which a restart sends again."""
        self._run_id(trial)
        if trial.id in self.runs.trained:
            return  # Another sweep has recorded it.
        curve = self._curve(trial)
        curve.add(points)
        if time.monotonic() - curve.sent_at > SECONDS_BETWEEN_BATCHES:
            self._send(trial.id)

    def _curve(self, trial: Trial) -> _Curve:
        if trial.id not in self.running:
            client, run_id = self.store.client, self._run_id(trial)
            client.update_run(run_id, "RUNNING")
            # MLflow lets no parameter change, and an older release may have begun the run.
            held = client.get_run(run_id).data.params
            values = trial.config.recorded(Role.TRAINING).items()
            client.log_batch(run_id, params=[Param(k, show(v)) for k, v in values if k not in held])
            data = Dataset(trial.config.dataset, trial.fingerprint, "local", source="{}")
            client.log_inputs(run_id, [DatasetInput(data)])
            self.running[trial.id] = _Curve(self._steps_recorded(trial))
        return self.running[trial.id]

    def _steps_recorded(self, trial: Trial) -> set[int]:
        at_every_point = "loss" if trial.config.steps else "val_accuracy"
        history = self.store.client.get_metric_history(self._run_id(trial), at_every_point)
        return {metric.step for metric in history}

    def refresh(self, trial_id: str) -> None:
        """Learns what another sweep has recorded, or that a user has deleted the run."""
        if trial_id not in self.runs.run_ids:
            return
        run = self.store.client.get_run(self.runs.run_ids[trial_id])
        if run.info.lifecycle_stage != "active" or TRIAL_TAG not in run.data.tags:
            self.runs.remove(trial_id)
            self.running.pop(trial_id, None)
            return
        self.runs.add(run)
        if trial_id in self.runs.trained:
            self.running.pop(trial_id, None)
            if run.info.status != "FINISHED":
                self.store.client.set_terminated(run.info.run_id)

    def _send(self, trial_id: str) -> None:
        curve = self.running[trial_id]
        if curve.unsent:
            self.store.client.log_batch(self.runs.run_ids[trial_id], curve.unsent)
        curve.unsent, curve.sent_at = [], time.monotonic()

    def _end(self, trial_id: str, status: str) -> None:
        self._send(trial_id)
        self.store.client.set_terminated(self.runs.run_ids[trial_id], status)
        del self.running[trial_id]

    def log_files(self, trial: Trial, files: Mapping[str, bytes]) -> None:
        run_id = self.runs.run_ids.get(trial.id)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items() if run_id else ():
                Path(folder, name).write_bytes(content)
                self.store.client.log_artifact(run_id, str(Path(folder, name)))

    def log_training(
        self, trial: Trial, record: TrainingRecord, files: Mapping[str, bytes]
    ) -> None:
        """Unless another sweep has just done so."""
        with self.store.lock():
            self.refresh(trial.id)
            run_id = self._run_id(trial)
            if trial.id not in self.runs.trained:
                self.log_files(trial, files)
                self._log_training(trial, run_id, record)

    def _log_training(self, trial: Trial, run_id: str, record: TrainingRecord) -> None:
        client = self.store.client
        self._curve(trial)
        # Afresh, as another sweep may have sent some of its points.
        self.running[trial.id] = _Curve(self._steps_recorded(trial))
        self.running[trial.id].add(record.history)
        self._send(trial.id)
        figures = {"best_step": record.best_step, "best_val_accuracy": record.val_accuracy}
        # At the last step and after its points, to be the one that MLflow shows.
        cost = _metrics({"train_seconds": record.seconds}, trial.config.steps)
        client.log_batch(run_id, [*_metrics(figures | record.counts), *cost])
        tags = {VERSION_TAG + name: version for name, version in record.versions.items()}
        tags |= {"hardware": record.hardware, "resumed": str(record.resumed).lower()}
        tags |= {"step_mode": record.step_mode, "nondeterministic": record.nondeterministic}
        self._log_origin(trial, Commit.stored(record.commit), tags)
        self._finish(trial)
        # Last, so that whatever was cut short above is sent again.
        client.set_tag(run_id, TRAINED_TAG, "true")
        self.runs.trained.add(trial.id)

    def _finish(self, trial: Trial) -> None:
        client, run_id = self.store.client, self._run_id(trial)
        held = client.get_run(run_id).data.tags
        for outdated in {ERROR_TAG, DEBUG_TAG, STOPPED_TAG} & held.keys():
            client.delete_tag(run_id, outdated)
        self._end(trial.id, "FINISHED")

    def log_evaluation(
        self, evaluation: Evaluation, record: EvaluationRecord, files: Mapping[str, bytes]
    ) -> None:
        suffix = metric_suffix(evaluation)
        figures = {
            f"test_accuracy{suffix}": record.accuracy,
            f"test_ci95{suffix}": record.ci95,
            f"test_seconds{suffix}": record.test_seconds,
        }
        figures |= {f"{name}{suffix}": mean for name, mean in record.mean_scores.items()}
        client, run_id = self.store.client, self._run_id(evaluation.trial)
        self.log_files(evaluation.trial, files)
        tags = long_tags(EVALUATION_TAG + evaluation.id, record.to_json())
        client.log_batch(run_id, _metrics(figures), tags=tags)
        self.runs.evaluated.add(evaluation.id)
        self.runs.scorings[evaluation.trial.id][evaluation.id] = record.options

    def make_findable(self, trials: Iterable[Trial]) -> None:
        """Gives their runs, however old, what they lack of names, tags, source and models."""
        for trial in (each for each in trials if each.id in self.runs.run_ids):
            with self.store.lock():
                if self._is_servable(trial) and MODEL_TAG not in self.runs.tags[trial.id]:
                    self.refresh(trial.id)
                if trial.id in self.runs.run_ids:
                    self._complete(trial)

    def _is_servable(self, trial: Trial) -> bool:
        has_model = trial.id in self.runs.trained and trial.id not in self.runs.imported
        # A served model is given no marks of parts.
        return has_model and trial.config.for_new_photos(False).marks_read != "all"

    def _complete(self, trial: Trial) -> None:
        run_id, held = self.runs.run_ids[trial.id], self.runs.tags[trial.id]
        tags, name = merged(held, self.uses.get(trial.id, {})), self._name(trial)
        if trial.id in self.labels and is_ours_to_rename(held, trial, self.budget):
            tags |= {NAME_TAG: name, GIVEN_NAME_TAG: name}
        if trial.id not in self.runs.imported:
            self._log_sources(trial)
        if self._is_servable(trial):
            tags[MODEL_TAG] = held.get(MODEL_TAG) or log_model(self.store, run_id, name)
            scorings = digest(sorted(self.runs.scorings[trial.id]))
            if held.get(DESCRIBED_TAG) != scorings:
                describe_model(self.store, tags[MODEL_TAG], run_id)
            tags[DESCRIBED_TAG] = scorings
        self._set_tags(trial, tags)

    def log_failure(self, trial: Trial, reason: str, command: str = "") -> None:
        """A trained trial that failed only at being scored one way stays finished."""
        told = {ERROR_TAG: reason, DEBUG_TAG: command}
        tags = [RunTag(key, text[:TAG_LENGTH]) for key, text in told.items() if text]
        self.store.client.log_batch(self._run_id(trial), tags=tags)
        if trial.id not in self.runs.trained:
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
            self.refresh(trial_id)
            if trial_id in self.running:
                self._end(trial_id, "KILLED")

    def note_redo(self, trial: Trial, wanted: bool) -> None:
        """So that a later command goes on with it, or does not."""
        for run in self._runs_of(trial):
            if wanted:
                self.store.client.set_tag(run.info.run_id, REDO_TAG, "true")
            elif REDO_TAG in run.data.tags:
                self.store.client.delete_tag(run.info.run_id, REDO_TAG)

    def replace_run(self, trial: Trial, record: Callable[[], object]) -> None:
        """`record` fills a new run. Only then do the trial's earlier runs go."""
        with self.store.lock():
            earlier = self._runs_of(trial)
            self.runs.remove(trial.id)
            self.running.pop(trial.id, None)
            self.runs.add(self._create(trial, uses_among(earlier[0].data.tags) if earlier else {}))
            record()
            # Newest first, since it is the oldest that says why the trial is being replaced.
            for run in earlier:
                self._retire(run)

    def _retire(self, run: Run) -> None:
        client, run_id = self.store.client, run.info.run_id
        scores = {each.evaluation_id for each in evaluations_in(run)}
        if scores <= self.runs.evaluated and not is_among(run, self.store.registered()):
            withdraw_model(self.store, run)
            client.delete_run(run_id)
            return
        # Not among the deleted runs, which no table reads and `mlflow gc` destroys.
        client.set_tag(run_id, REPLACED_TAG, run.data.tags[TRIAL_TAG])
        superseded = [EVALUATION_TAG + each for each in scores & self.runs.evaluated]
        for key in (*superseded, TRIAL_TAG, *{REDO_TAG} & run.data.tags.keys()):
            client.delete_tag(run_id, key)

    def discard(self, trial: Trial) -> None:
        """Moves the runs of a trial that never finished to MLflow's deleted runs."""
        for run in self._runs_of(trial):
            self._retire(run)
        self.runs.remove(trial.id)
