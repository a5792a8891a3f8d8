"""Where a trial's files are: one folder for each trial id."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from trainers.common.digests import PIN
from trainers.common.files import DRAFT, is_writable
from trainers.errors import Refusal, StorageFault
from trainers.options import show
from trainers.storage.disk import DISK, Files
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import Damaged, EvaluationRecord, Record, TrainingRecord

DEFAULT_FOLDER = Path("trials")
TRAINING = "training.json"
MODEL = "model.pt"
OUTPUT = "output.log"
CHECKPOINTS = re.compile(r"checkpoint(-2)?\.pt")
EVALUATIONS = re.compile(r"evaluation-[0-9a-f]{16}\.json")
# Who has used each trial: an empty file for each, in a folder for each trial.
USERS = "users"
# Stands for every user that is not a known MLflow store, such as `trainers.train`.
OTHERS = "others"
# A plugin's scoring option may hold anything.
FILE_WORDS = re.compile(r"[a-z0-9_=.-]{0,150}")

Stored = TypeVar("Stored", bound=Record)


@dataclass(frozen=True)
class Storage:
    root: Path
    files: Files = DISK
    user: str = OTHERS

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

    @property
    def staging(self) -> "Storage":
        """Where a trial trains again, so that its old files stay until the new ones are whole."""
        return replace(self, root=self.root / "again")

    def require_writable(self) -> None:
        self.files.require_writable(self.root, "Choose another with --storage.")

    def folder(self, trial: Trial) -> Path:
        return self.root / trial.id

    def checkpoint(self, trial: Trial) -> Path:
        return self.folder(trial) / "checkpoint.pt"

    def model(self, trial: Trial) -> Path:
        return self.folder(trial) / MODEL

    def output(self, trial: Trial) -> Path:
        """What it printed in a worker, if anything."""
        return self.folder(trial) / OUTPUT

    def training_file(self, trial: Trial) -> Path:
        return self.folder(trial) / TRAINING

    def evaluation_file(self, evaluation: Evaluation) -> Path:
        return self.folder(evaluation.trial) / f"evaluation-{evaluation.id}.json"

    def users(self, trial_id: str) -> set[str]:
        marks = self.files.within(self.root / USERS / trial_id)
        return {each.name for each in marks if not DRAFT.fullmatch(each.name)}

    def note_use(self, trial_id: str) -> None:
        """A trial's files are freed only by their one user."""
        if self.user in (users := self.users(trial_id)):
            return
        # Files that are older than every mark may be anyone's.
        unknown = [OTHERS] if not users and self.files.within(self.root / trial_id) else []
        for user in dict.fromkeys([*unknown, self.user]):
            self.files.write(self.root / USERS / trial_id / user, b"")

    def end_use(self, trial_id: str) -> None:
        self.files.delete(self.root / USERS / trial_id / self.user)

    @contextmanager
    def lock(self, trial: Trial) -> Iterator[None]:
        """Held by whoever writes in the trial's folder."""
        with self.lock_by_id(trial.id):
            self.note_use(trial.id)
            yield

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

    def _named(self, trial_id: str, *patterns: re.Pattern[str]) -> list[Path]:
        folder = self.root / trial_id
        within = (path for path in self.files.within(folder) if path.parent == folder)
        return [path for path in within if any(each.fullmatch(path.name) for each in patterns)]

    def _scores(self, trial_id: str) -> list[Path]:
        """Its evaluations' records, each after the pictures that it names."""
        found = []
        for path in self._named(trial_id, EVALUATIONS):
            record = self._record(EvaluationRecord, path)
            found += [path.parent / Path(x).name for x in (record.pictures if record else ())]
            found.append(path)
        return found

    def written(self, trial_id: str) -> list[Path]:
        """The files in a trial's folder that are not a user's own."""
        # The record first: without it, what a kill leaves of the rest counts for nothing.
        kept = (self.root / trial_id / name for name in (TRAINING, MODEL, OUTPUT))
        scratch = self._named(trial_id, CHECKPOINTS, DRAFT)
        return [*filter(self.files.exists, kept), *self._scores(trial_id), *scratch]

    def _delete(self, paths: list[Path]) -> None:
        for path in paths:
            self.files.delete(path)

    def finish_training(self, trial: Trial, record: TrainingRecord, model: bytes) -> None:
        # An earlier model with this id may have left its record and its scores.
        self._delete([self.training_file(trial), *self._scores(trial.id)])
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
            self._delete(self._named(stage.id, CHECKPOINTS))
        self.tidy(evaluation.trial)
        self.files.write(self.evaluation_file(evaluation), record.to_json().encode())

    def tidy(self, trial: Trial) -> None:
        """For a trial that will train no further."""
        self._delete(self._named(trial.id, CHECKPOINTS, DRAFT))

    def forget(self, trial: Trial) -> None:
        if self.files.within(self.folder(trial)):
            with self.lock(trial):
                self.empty(trial.id)

    def empty(self, trial_id: str) -> None:
        """With its lock held."""
        self._delete(self.written(trial_id))

    def take(self, trial: Trial, source: "Storage") -> None:
        """Copies a finished trial from another storage, in place of what this one has of it."""
        record, model = source.training(trial), source.files.read(source.model(trial))
        if record is None or model is None:
            raise StorageFault(f"{source.files.name(source.model(trial))} has vanished")
        with self.lock(trial):
            self.finish_training(trial, record, model)
            self.files.delete(self.output(trial))
            for path in (*source._scores(trial.id), source.output(trial)):
                if (content := source.files.read(path)) is not None:
                    self.files.write(self.folder(trial) / path.name, content)


def note_uses(storage: Storage, trials: Iterable[Trial]) -> None:
    """Of those that have files already, and of any storage's models that they start from."""
    for trial in trials:
        if storage.files.within(storage.folder(trial)):
            storage.note_use(trial.id)
        if init := trial.config.init:
            folder = Path(init.rpartition(PIN)[0]).resolve().parent
            marks = folder.parent / USERS / folder.name
            if marks.is_dir() and is_writable(marks):
                Storage(folder.parent, user=storage.user).note_use(folder.name)
