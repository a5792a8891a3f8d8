"""Where a trial's files are: one folder for each trial id."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import BaseFileLock, FileLock

from trainers.errors import Refusal
from trainers.files import write_text
from trainers.identity import Evaluation, Trial
from trainers.records import EvaluationRecord, TrainingRecord

DEFAULT_FOLDER = Path("trials")


@dataclass(frozen=True)
class Storage:
    root: Path

    @classmethod
    def at(cls, location: str) -> "Storage":
        """A folder or a file:// URI, made absolute because workers start elsewhere."""
        if location.startswith("file://"):
            location = url2pathname(urlsplit(location).path)
        elif "://" in location:
            raise Refusal(f"The storage must be a folder that every node mounts, not {location}.")
        return cls(Path(location).expanduser().absolute())

    def folder(self, trial: Trial) -> Path:
        return self.root / trial.id

    def checkpoint(self, trial: Trial) -> Path:
        return self.folder(trial) / "checkpoint.pt"

    def model(self, trial: Trial) -> Path:
        return self.folder(trial) / "model.pt"

    def training_file(self, trial: Trial) -> Path:
        return self.folder(trial) / "training.json"

    def evaluation_file(self, evaluation: Evaluation) -> Path:
        return self.folder(evaluation.trial) / f"evaluation-{evaluation.id}.json"

    def lock(self, trial: Trial) -> BaseFileLock:
        """Held while a trial trains. The system frees it when its holder dies."""
        locks = self.root / "locks"
        locks.mkdir(parents=True, exist_ok=True)
        return FileLock(locks / trial.id)

    def training(self, trial: Trial) -> TrainingRecord | None:
        """The record of a trial that has finished and still has its model."""
        if not (self.training_file(trial).exists() and self.model(trial).exists()):
            return None
        return TrainingRecord.from_json(self.training_file(trial).read_text(encoding="utf-8"))

    def first_untrained(self, trial: Trial) -> Trial | None:
        return next((stage for stage in trial.chain if not self.training(stage)), None)

    def evaluation(self, evaluation: Evaluation) -> EvaluationRecord | None:
        path = self.evaluation_file(evaluation)
        if not path.exists():
            return None
        return EvaluationRecord.from_json(path.read_text(encoding="utf-8"))

    def finish_training(self, trial: Trial, record: TrainingRecord) -> None:
        # Scores of an earlier model with this id are not scores of this one.
        for stale in self.folder(trial).glob("evaluation-*.json"):
            stale.unlink()
        write_text(self.training_file(trial), record.to_json())
        for spent in (self.checkpoint(trial), *self.folder(trial).glob(".*.partial")):
            spent.unlink(missing_ok=True)

    def finish_evaluation(self, evaluation: Evaluation, record: EvaluationRecord) -> None:
        write_text(self.evaluation_file(evaluation), record.to_json())

    def forget(self, trial: Trial) -> None:
        if self.folder(trial).exists():
            with self.lock(trial):
                shutil.rmtree(self.folder(trial))
