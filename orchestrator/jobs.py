"""What is left to do, grouped into the jobs that Tune runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from trainers.identity import Evaluation
from trainers.records import Point
from trainers.storage import Storage


@dataclass(frozen=True)
class Job:
    """A first stage with all that builds on it, so that no worker waits for another."""

    evaluations: list[Evaluation]
    data: Path
    storage: Storage


@dataclass(frozen=True)
class Event:
    """A worker's news of a trial. With neither point nor error, results are in the storage."""

    trial_id: str
    # An empty point says that the trial has started.
    point: Point | None = None
    error: str | None = None


def group_jobs(evaluations: Iterable[Evaluation], data: Path, storage: Storage) -> list[Job]:
    groups = defaultdict(list)
    for evaluation in evaluations:
        groups[evaluation.trial.chain[0].id].append(evaluation)
    return [Job(group, data, storage) for group in groups.values()]
