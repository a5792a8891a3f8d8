"""Where a trial's files are: one folder for each trial id."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from trainers.errors import Refusal
from trainers.options import show
from trainers.storage.disk import DISK, Files
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import Damaged, EvaluationRecord, Record, TrainingRecord

DEFAULT_FOLDER = Path("trials")
TRAINING = "training.json"
CHECKPOINTS = "*checkpoint*"
# Left by a writer that was killed.
DRAFTS = ".*.partial"
# A plugin's scoring option may hold anything.
FILE_WORDS = re.compile(r"[a-z0-9_=.-]{0,150}")

Stored = TypeVar("Stored", bound=Record)


@dataclass(frozen=True)
class Storage:
    root: Path
    files: Files = DISK

    @classmethod
    def at(cls, location: str) -> "Storage":
        """A folder or a file:// URI, made absolute because workers start elsewhere."""
        if location.startswith("file://"):
            location = url2pathname(urlsplit(location).path)
        elif "://" in location:
            raise Refusal(
                f"The storage must be a folder that every node mounts, or for a sweep "
                f"s3://BUCKET/FOLDER, not {location}."
            )
        return cls(Path(location).expanduser().absolute())

    def require_writable(self) -> None:
        self.files.require_writable(self.root, "Choose another with --storage.")

    def folder(self, trial: Trial) -> Path:
        return self.root / trial.id

    def checkpoint(self, trial: Trial) -> Path:
        return self.folder(trial) / "checkpoint.pt"

    def model(self, trial: Trial) -> Path:
        return self.folder(trial) / "model.pt"

    def training_file(self, trial: Trial) -> Path:
        return self.folder(trial) / TRAINING

    def evaluation_file(self, evaluation: Evaluation) -> Path:
        return self.folder(evaluation.trial) / f"evaluation-{evaluation.id}.json"

    def lock(self, trial: Trial) -> AbstractContextManager[None]:
        """Held by whoever writes in the trial's folder."""
        return self.lock_by_id(trial.id)

    def lock_by_id(self, trial_id: str, wait: bool = True) -> AbstractContextManager[None]:
        return self.files.lock(self.root / "locks" / trial_id, wait)

    def _record(self, kind: type[Stored], path: Path) -> Stored | None:
        """A damaged one counts as absent, and so is made again."""
        try:
            return kind.from_json((self.files.read(path) or b"").decode(), self.files.name(path))
        except (Damaged, UnicodeDecodeError):
            return None

    def training(self, trial: Trial) -> TrainingRecord | None:
        """The record of a trial that has finished and still has its model."""
        record = self._record(TrainingRecord, self.training_file(trial))
        whole = record and record.trial_id == trial.id
        return record if whole and self.files.exists(self.model(trial)) else None

    def first_untrained(self, trial: Trial) -> Trial | None:
        return next((stage for stage in trial.chain if not self.training(stage)), None)

    def evaluation(self, evaluation: Evaluation) -> EvaluationRecord | None:
        record = self._record(EvaluationRecord, self.evaluation_file(evaluation))
        return record if record and record.evaluation_id == evaluation.id else None

    def _delete(self, trial: Trial, *patterns: str) -> None:
        for path in self.files.within(self.folder(trial)):
            if any(map(path.match, patterns)):
                self.files.delete(path)

    def finish_training(self, trial: Trial, record: TrainingRecord, model: bytes) -> None:
        # An earlier model with this id may have left its record and its scores.
        self._delete(trial, TRAINING, "evaluation-*.json", "explanation-*.png")
        self.files.write(self.model(trial), model)
        self.files.write(self.training_file(trial), record.to_json().encode())
        self.tidy(trial)

    def keep_picture(self, evaluation: Evaluation, name: str, png: bytes) -> str:
        """Returns its file's name."""
        words = "".join(f"{key}={show(value)}-" for key, value in evaluation.scoring.items())
        scoring = words if FILE_WORDS.fullmatch(words) else f"{evaluation.id}-"
        path = self.folder(evaluation.trial) / f"explanation-{scoring}{name}.png"
        self.files.write(path, png)
        return path.name

    def finish_evaluation(self, evaluation: Evaluation, record: EvaluationRecord) -> None:
        # Its worker may have been killed between a stage's record and its tidying.
        for stage in evaluation.trial.chain[:-1]:
            self._delete(stage, CHECKPOINTS)
        self.tidy(evaluation.trial)
        self.files.write(self.evaluation_file(evaluation), record.to_json().encode())

    def tidy(self, trial: Trial) -> None:
        """For a trial that will train no further."""
        self._delete(trial, CHECKPOINTS, DRAFTS)

    def forget(self, trial: Trial) -> None:
        if self.files.within(self.folder(trial)):
            with self.lock(trial):
                self.empty(trial.id)

    def empty(self, trial_id: str) -> None:
        """With its lock held."""
        # The record first: without it, what a kill leaves counts for nothing.
        self.files.delete(self.root / trial_id / TRAINING)
        for path in self.files.within(self.root / trial_id):
            self.files.delete(path)
