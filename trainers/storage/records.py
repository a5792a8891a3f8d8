"""What a finished training and a finished evaluation leave behind."""

import json
import math
import operator
import statistics
from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, Self, get_origin

from trainers.common.digests import checksum
from trainers.common.formats import check_format
from trainers.config import Config
from trainers.config.episodes import TESTED, tested
from trainers.errors import Refusal
from trainers.options import UNSET, Value, options_of

Z95 = 1.96

# Metrics at a step, with the step itself under "step".
Point = dict[str, float]


class Damaged(Refusal):
    pass


def _checksum(content: dict[str, Any]) -> str:
    return checksum([json.dumps(content, sort_keys=True).encode()])


@dataclass(frozen=True)
class Record:
    FORMAT: ClassVar[int]
    CHECKSUM_SINCE: ClassVar[int]

    def to_json(self) -> str:
        content = {"format": self.FORMAT, **asdict(self)}
        return json.dumps(content | {"checksum": _checksum(content)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str, name: str = "") -> Self:
        """Raises `Damaged`, or a refusal if a later release wrote it."""
        name = name or f"A stored {cls.__name__}"
        try:
            content: dict[str, Any] = json.loads(text)
            stated, version = content.pop("checksum", None), operator.index(content["format"])
            if stated is not None and stated != _checksum(content):
                raise ValueError("it fails its checksum")
            check_format(version, cls.FORMAT, name)
            if stated is None and version >= cls.CHECKSUM_SINCE:
                raise ValueError("it has no checksum")
            del content["format"]
            record = cls(**content)
            record.check()
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise Damaged(f"{name} is damaged: {error}.") from error
        return record

    def check(self) -> None:
        """Raises ValueError if a field is of the wrong kind. Early formats have no checksum."""
        for each in fields(self):
            kind: Any = get_origin(each.type) or each.type
            if not isinstance(getattr(self, each.name), (int, float) if kind is float else kind):
                raise ValueError(f"its {each.name} is not a {kind.__name__}")


@dataclass(frozen=True)
class TrainingRecord(Record):
    # 3 added the fields that have defaults.
    FORMAT, CHECKSUM_SINCE = 3, 2

    trial_id: str
    best_step: int
    val_accuracy: float
    seconds: float
    resumed: bool
    hardware: str
    versions: dict[str, str]
    history: list[Point]
    # "parameters", and "trained_parameters" for those that this stage changed.
    counts: dict[str, int] = field(default_factory=dict)
    # The fields of a `Commit`, if it trained in a repository.
    commit: dict[str, str | bool] = field(default_factory=dict)
    # Whether its steps ran one operation at a time, or were replayed.
    step_mode: str = ""
    # An operation that it used on a GPU, whose results may differ from run to run.
    nondeterministic: str = ""


@dataclass(frozen=True)
class EvaluationRecord(Record):
    # 2 added the scores and the pictures, and 4 the classes.
    FORMAT, CHECKSUM_SINCE = 4, 3

    evaluation_id: str
    trial_id: str
    options: dict[str, Value]
    best_step: int
    val_accuracy: float
    # Of each stage, first to last.
    stage_seconds: list[float]
    test_seconds: float
    hardware: str
    queries_an_episode: int
    # Right answers in each test episode. In classification each test image is an episode.
    correct: list[int]
    # Of its explanations, for each episode that they were scored on.
    scores: dict[str, list[float]] = field(default_factory=dict)
    # The names of files in the trial's folder, and among its run's artifacts.
    pictures: list[str] = field(default_factory=list)
    # Each tested class's right answers and queries, by its name.
    by_class: dict[str, list[int]] = field(default_factory=dict)

    def check(self) -> None:
        super().check()
        in_range = all(0 <= right <= self.queries_an_episode for right in self.correct)
        in_range &= all(0 <= right <= asked > 0 for right, asked in self.by_class.values())
        if not (self.correct and self.stage_seconds and in_range):
            raise ValueError("its counts are not those of a test")

    @property
    def episode_accuracies(self) -> list[float]:
        return [100 * right / self.queries_an_episode for right in self.correct]

    @property
    def accuracy(self) -> float:
        return 100 * sum(self.correct) / (len(self.correct) * self.queries_an_episode)

    @property
    def ci95(self) -> float:
        return Z95 * statistics.stdev(self.episode_accuracies) / math.sqrt(len(self.correct))

    @property
    def mean_scores(self) -> dict[str, float]:
        return {name: statistics.fmean(values) for name, values in self.scores.items()}

    def row(self) -> dict[str, Value]:
        """The public columns, shared by `evaluations.parquet` and `trainers.train`."""
        # A record older than an option ran at that option's old behaviour.
        implied = {
            name: declared.spec.omitted_at
            for name, declared in options_of(Config).items()
            if name not in self.options and declared.spec.omitted_at is not UNSET
        }
        return (
            self.options
            | implied
            | {test: tested(self.options)[key] for test, key in TESTED.items()}
            | {
                "trial_id": self.trial_id,
                "evaluation_id": self.evaluation_id,
                "accuracy": self.accuracy,
                "ci95": self.ci95,
                "val_accuracy": self.val_accuracy,
                "best_step": self.best_step,
                "train_seconds": sum(self.stage_seconds),
                "last_stage_seconds": self.stage_seconds[-1],
                "test_seconds": self.test_seconds,
                "hardware": self.hardware,
            }
            | self.mean_scores
        )
