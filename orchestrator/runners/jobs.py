"""What is left to do, grouped into the jobs that workers run."""

import math
import uuid
from collections import defaultdict
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from orchestrator.runners.unattended import never_wait
from trainers import plugins
from trainers.common.commits import Commit
from trainers.methods import make_config
from trainers.options import Value
from trainers.storage.identity import Evaluation, families
from trainers.storage.records import Point
from trainers.storage.trial_folders import Storage

# Tells a job that was sent from one that was only copied.
THIS_PROCESS = uuid.uuid4().hex


@dataclass(frozen=True)
class Job:
    """A first stage with all that builds on it, so that no worker waits for another."""

    evaluations: list[Evaluation]
    data: Path
    storage: Storage
    threads: int
    deadline: float = math.inf
    # Where the command was typed, from which a user's own folder is named.
    here: Path = field(default_factory=Path.cwd)
    gpus: float = 0
    # The id of the Ray node that has the data, for workers that lack it.
    lender: str | None = None
    # For the command that runs a trial again.
    budget: str = "paper"
    # Of the user's own repository.
    commit: Commit | None = None

    @property
    def is_timed(self) -> bool:
        return self.evaluations[0].config.timed == "yes"

    def __deepcopy__(self, memo: object) -> "Job":
        # Tune copies the whole list of jobs for each one of them.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # By their options, since a worker has a plugin's classes only once it has installed it.
        described = [
            (x.config.values(), x.fingerprint, x.test_fingerprint) for x in self.evaluations
        ]
        rest = [getattr(self, each.name) for each in fields(self)[1:]]
        return _rebuilt, (THIS_PROCESS, plugins.installed(), described, *rest)


def _rebuilt(
    sender: str,
    needed: list[plugins.Plugin],
    described: list[tuple[dict[str, Value], str, str]],
    *rest: Any,
) -> Job:
    if sender != THIS_PROCESS:
        # Here, as this is the first that any kind of worker sees of a plugin.
        never_wait()
    for plugin in needed:
        plugins.install(plugin)
    return Job([Evaluation(make_config(options), *data) for options, *data in described], *rest)


@dataclass(frozen=True)
class Event:
    """A worker's news of a trial. With neither point nor error, results are in the storage."""

    trial_id: str
    # An empty point says that the trial has started.
    point: Point | None = None
    error: str | None = None
    diverged: bool = False
    # The error would meet every other trial too.
    stops_the_sweep: bool = False
    # It has saved a checkpoint at the deadline, and waits to be stopped.
    paused: bool = False
    warning: str | None = None
    # Its share of a GPU was too small, and its job has ended so as to get a larger one.
    outgrew_its_share: bool = False
    # With an error or a warning: what runs the trial again, for debugging.
    command: str = ""
    # With the empty point: what it runs on, and the fields of the job's commit.
    hardware: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    commit: dict[str, Any] = field(default_factory=dict)

    @property
    def account(self) -> str:
        """Of its error or its warning, for a person."""
        first_line = (self.error or self.warning or "").partition("\n")[0]
        return first_line + (f"\n  To debug it: {self.command}" if self.command else "")


def group_jobs(evaluations: list[Evaluation], like: Job) -> list[Job]:
    groups, family = defaultdict(list), families(each.trial for each in evaluations)
    for evaluation in evaluations:
        groups[family[evaluation.trial.id]].append(evaluation)
    return [replace(like, evaluations=group) for group in groups.values()]
