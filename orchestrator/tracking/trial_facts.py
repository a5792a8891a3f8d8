"""What a run says of how its trial was made: the code, the machine and the cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from mlflow.entities import Run

from orchestrator.tracking.mlflow_store import FIRST_STAGE_TAG, TRIAL_TAG
from trainers.common.commits import Commit
from trainers.explain.kinds import SCORES

COMMIT_TAG = "mlflow.source.git.commit"
# A run without it is of a release that put this project's own commit in COMMIT_TAG.
DIRTY_TAG = "mlflow.source.git.dirty"
REMOTE_TAG = "mlflow.source.git.repoURL"
VERSION_TAG = "version."
# Followed by a plugin's module. It holds the digest of the source among the run's artifacts.
SOURCE_TAG = "source."
STOPPED_TAG = "stopped_early"
FIGURES = {
    *("best_step", "best_val_accuracy", "train_seconds", "parameters", "trained_parameters"),
    *("test_accuracy", "test_ci95", "test_seconds", *SCORES),
}


def is_a_figure(metric: str) -> bool:
    """Whether it sums a trial up, under any scoring. The others are curves."""
    return metric.partition(".")[0] in FIGURES


def commit_tags(commit: Commit | None) -> dict[str, str]:
    if commit is None:
        return {}
    tags = {COMMIT_TAG: commit.id, DIRTY_TAG: str(commit.dirty).lower()}
    return tags | ({REMOTE_TAG: commit.remote} if commit.remote else {})


def tags_under(prefix: str, tags: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): tags[key] for key in sorted(tags) if key.startswith(prefix)}


@dataclass(frozen=True)
class TrialFacts:
    """None, or an empty value, stands for what the run did not record."""

    trial_id: str
    first_stage: str | None
    stopped_early: bool
    # Of this stage alone, with its validations, and as far as it got.
    seconds: float | None
    parameters: int | None
    trained_parameters: int | None
    hardware: str
    step_mode: str
    versions: dict[str, str]
    # Of the user's own repository.
    commit: Commit | None
    plugins: dict[str, str]
    options: dict[str, str]

    @classmethod
    def of(cls, run: Run) -> Self:
        tags, metrics = run.data.tags, run.data.metrics
        versions, commit = tags_under(VERSION_TAG, tags), None
        if COMMIT_TAG in tags and DIRTY_TAG in tags:
            commit = Commit(tags[COMMIT_TAG], tags[DIRTY_TAG] == "true", tags.get(REMOTE_TAG, ""))
        elif COMMIT_TAG in tags:
            versions.setdefault("commit", tags[COMMIT_TAG])

        def count(name: str) -> int | None:
            return round(metrics[name]) if name in metrics else None

        return cls(
            trial_id=tags.get(TRIAL_TAG, ""),
            first_stage=tags.get(FIRST_STAGE_TAG),
            stopped_early=STOPPED_TAG in tags,
            seconds=metrics.get("train_seconds"),
            parameters=count("parameters"),
            trained_parameters=count("trained_parameters"),
            hardware=tags.get("hardware", ""),
            step_mode=tags.get("step_mode", ""),
            versions=versions,
            commit=commit,
            plugins=tags_under(SOURCE_TAG, tags),
            options=dict(run.data.params),
        )
