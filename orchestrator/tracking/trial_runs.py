"""What the MLflow store holds of trials, read once and then kept up as runs are written."""

from mlflow.entities import Run, ViewType

from orchestrator.tracking.mlflow_store import (
    EVALUATION_TAG,
    IMPORTED_TAG,
    REDO_TAG,
    TRAINED_TAG,
    TRIAL_TAG,
    TRIALS,
    MlflowStore,
    evaluations_in,
)
from trainers.options import Value


class TrialRuns:
    """Each set holds trial ids, but for `evaluated`, which holds evaluation ids."""

    def __init__(self, store: MlflowStore) -> None:
        self.run_ids: dict[str, str] = {}
        # Each run's tags, without its long records.
        self.tags: dict[str, dict[str, str]] = {}
        self.trained: set[str] = set()
        self.evaluated: set[str] = set()
        # For each trial, the options of each of its evaluations, by the evaluation's id.
        self.scorings: dict[str, dict[str, dict[str, Value]]] = {}
        self.imported: set[str] = set()
        self.being_redone: set[str] = set()
        # Finished trials whose only runs are among MLflow's deleted ones.
        self.deleted: set[str] = set()
        for run in reversed(list(store.runs(TRIALS, ViewType.ALL))):
            if run.info.lifecycle_stage == "active":
                self.add(run)
            elif TRIAL_TAG in run.data.tags and TRAINED_TAG in run.data.tags:
                self.deleted.add(run.data.tags[TRIAL_TAG])
        self.deleted -= self.run_ids.keys()

    def add(self, run: Run) -> None:
        if trial_id := run.data.tags.get(TRIAL_TAG):
            self.run_ids[trial_id] = run.info.run_id
            tags = run.data.tags.items()
            self.tags[trial_id] = {k: v for k, v in tags if not k.startswith(EVALUATION_TAG)}
            scorings = self.scorings.setdefault(trial_id, {})
            scorings |= {each.evaluation_id: each.options for each in evaluations_in(run)}
            self.evaluated.update(scorings)
            if REDO_TAG in run.data.tags:
                self.being_redone.add(trial_id)
            if TRAINED_TAG in run.data.tags:
                self.trained.add(trial_id)
            if IMPORTED_TAG in run.data.tags:
                self.imported.add(trial_id)

    def remove(self, trial_id: str) -> None:
        self.run_ids.pop(trial_id, None)
        self.tags.pop(trial_id, None)
        for each in (self.trained, self.imported, self.being_redone, self.deleted):
            each.discard(trial_id)
        self.evaluated.difference_update(self.scorings.pop(trial_id, {}))
