"""What is left to do, grouped into the jobs that Tune runs."""

import pickle
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainers import plugins
from trainers.identity import Evaluation
from trainers.records import Point
from trainers.storage import Storage


@dataclass(frozen=True)
class Job:
    """A first stage with all that builds on it, so that no worker waits for another."""

    evaluations: list[Evaluation]
    data: Path
    storage: Storage
    threads: int

    @property
    def is_timed(self) -> bool:
        return self.evaluations[0].config.timed == "yes"

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker has to import the plugins before it can unpickle their configs.
        return _unpickled, (plugins.installed(), pickle.dumps(vars(self)))


def _unpickled(needed: list[plugins.Plugin], content: bytes) -> Job:
    for plugin in needed:
        plugins.install(plugin)
    return Job(**pickle.loads(content))


@dataclass(frozen=True)
class Event:
    """A worker's news of a trial. With neither point nor error, results are in the storage."""

    trial_id: str
    # An empty point says that the trial has started.
    point: Point | None = None
    error: str | None = None
    diverged: bool = False


def group_jobs(
    evaluations: Iterable[Evaluation], data: Path, storage: Storage, threads: int
) -> list[Job]:
    groups = defaultdict(list)
    for evaluation in evaluations:
        groups[evaluation.trial.chain[0].id].append(evaluation)
    return [Job(group, data, storage, threads) for group in groups.values()]
