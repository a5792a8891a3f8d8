"""Carrying finished work from the storage into MLflow, and models back."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow.exceptions import MlflowException

from orchestrator.planning.plan import trials_of
from orchestrator.runners.jobs import Event
from orchestrator.tracking.tracker import Tracker
from trainers.common.commits import Commit
from trainers.errors import StorageFault
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.trial_folders import OUTPUT, Storage


@dataclass(frozen=True)
class Transfers:
    storage: Storage
    tracker: Tracker

    def _training_files(self, trial: Trial) -> tuple[Path, Path]:
        return self.storage.model(trial), self.storage.training_file(trial)

    def _read(self, paths: Iterable[Path]) -> dict[str, bytes]:
        contents = {}
        for path in paths:
            if (content := self.storage.files.read(path)) is None:
                raise StorageFault(f"{self.storage.files.name(path)} has vanished")
            contents[path.name] = content
        return contents

    def _output(self, trial: Trial) -> dict[str, bytes]:
        output = self.storage.files.read(self.storage.output(trial))
        return {OUTPUT: output} if output else {}

    def record_output(self, trial: Trial) -> None:
        self.tracker.log_files(trial, self._output(trial))

    def record_training(self, trial: Trial) -> None:
        """If the storage holds it and MLflow does not."""
        if trial.id not in self.tracker.runs.trained and (record := self.storage.training(trial)):
            files = self._read(self._training_files(trial)) | self._output(trial)
            self.tracker.log_training(trial, record, files)

    def record_news(self, trial: Trial, event: Event) -> None:
        """Of its training."""
        if event.error:
            self.tracker.log_failure(trial, event.error, event.command)
            self.record_output(trial)
        elif event.point is None:
            self.record_training(trial)
        elif event.point:
            self.tracker.log_points(trial, [event.point])
        else:
            self.tracker.log_start(
                trial, event.hardware, event.versions, Commit.stored(event.commit)
            )

    def record_stopped(self, trial: Trial) -> None:
        """Of a trial that a search gave up."""
        self.tracker.log_stopped(trial)
        self.record_output(trial)

    def record_failed_redo(self, trial: Trial, staging: Storage) -> None:
        """Beside the old result, which stands."""
        if output := staging.files.read(staging.output(trial)):
            self.tracker.log_files(trial, {f"failed-redo-{OUTPUT}": output})

    def record(self, evaluations: Sequence[Evaluation]) -> None:
        """Whatever the storage holds of these and their stages, and MLflow does not."""
        runs, storage = self.tracker.runs, self.storage
        for trial in trials_of(evaluations):
            if trial.id not in runs.imported:
                self.record_training(trial)
            # An imported run's scores came from another model than the storage's.
            elif storage.training(trial):
                own = [each for each in evaluations if each.trial.id == trial.id]
                if all(map(storage.evaluation, own)):
                    self.replace(trial, own)
        for each in evaluations:
            if each.id not in runs.evaluated and each.trial.id not in runs.imported:
                self._record_evaluation(each)

    def replace(self, trial: Trial, evaluations: Sequence[Evaluation]) -> None:
        """Gives the trial a new run, from the storage. `evaluations` are its own."""

        def record() -> None:
            self.record_training(trial)
            for each in evaluations:
                self._record_evaluation(each)

        self.tracker.replace_run(trial, record)

    def _record_evaluation(self, evaluation: Evaluation) -> None:
        tracker, storage, trial = self.tracker, self.storage, evaluation.trial
        if not (record := storage.evaluation(evaluation)):
            return
        with tracker.store.lock():
            tracker.refresh(trial.id)
            self.record_training(trial)
            if trial.id in tracker.runs.trained and evaluation.id not in tracker.runs.evaluated:
                pictures = (storage.folder(trial) / name for name in record.pictures)
                kept = self._read(filter(storage.files.exists, pictures))
                tracker.log_evaluation(evaluation, record, kept | self._output(trial))

    def restore(self, trial: Trial) -> bool:
        """Puts a recorded trial's model back in the storage, if MLflow still has it."""
        client, run_id = self.tracker.store.client, self.tracker.runs.run_ids[trial.id]
        self.storage.note_use(trial.id)
        with tempfile.TemporaryDirectory() as folder:
            for path in self._training_files(trial):
                try:
                    copy = client.download_artifacts(run_id, path.name, folder)
                except (MlflowException, OSError):
                    client.get_run(run_id)  # Raises if it is the server that is gone.
                    return False
                self.storage.files.write(path, Path(copy).read_bytes())
            # What it prints from now on goes after this, and then replaces it in MLflow.
            with suppress(MlflowException, OSError):
                if not self._output(trial):
                    copy = client.download_artifacts(run_id, OUTPUT, folder)
                    self.storage.files.write(self.storage.output(trial), Path(copy).read_bytes())
        return True
