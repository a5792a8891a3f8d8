"""Carrying out a plan: run what is missing, and record what comes back."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.console import Console

from orchestrator import cluster
from orchestrator.jobs import Event, group_jobs
from orchestrator.launch import Launch
from orchestrator.names import trial_name
from orchestrator.plan import Plan, trials_of
from orchestrator.progress import Progress, counted, duration, say
from orchestrator.store import Store
from orchestrator.tracking import Tracker
from trainers.identity import Evaluation, Trial
from trainers.storage import Storage


@dataclass(frozen=True)
class Backlog:
    # Finished once, but to be trained again.
    stale: list[Trial]
    to_train: list[Trial]
    to_score: list[Evaluation]


class Driver:
    def __init__(self, plan: Plan, store: Store, storage: Storage) -> None:
        self.plan = plan
        self.storage = storage
        self.tracker = Tracker(store, storage, plan.budget)
        self.trials = {trial.id: trial for trial in trials_of(plan.evaluations)}
        self.names = {key: trial_name(trial, plan.budget) for key, trial in self.trials.items()}
        # The first line of the reason, by trial id.
        self.failures: dict[str, str] = {}

    def backlog(self, lost: frozenset[str] = frozenset()) -> Backlog:
        """Changes nothing. `lost` are trials whose models are gone."""
        tracker, storage = self.tracker, self.storage
        again = {trial.id for trial in self.plan.redo} | lost
        again |= {
            t.id for t in self.trials.values() if t.id in tracker.deleted and storage.training(t)
        }
        stale = {t.id: t for t in self.trials.values() if t.chain_ids & again}
        to_score = [
            each
            for each in self.plan.evaluations
            if each.trial.id in stale
            or not (
                (each.id in tracker.evaluated and not tracker.supersedes_import(each.trial))
                or (storage.training(each.trial) and storage.evaluation(each))
            )
        ]
        needed = (trial for trial in trials_of(to_score) if trial.id not in stale)
        # A bundle has scores and no models.
        if absent := {t.id for t in needed if t.id in tracker.imported and not storage.training(t)}:
            return self.backlog(lost | absent)
        to_train = [
            trial
            for trial in trials_of(to_score)
            if trial.id in stale or not (trial.id in tracker.trained or storage.training(trial))
        ]
        return Backlog(list(stale.values()), to_train, to_score)

    def summary(self, backlog: Backlog) -> str:
        replaced = self.tracker.imported & {trial.id for trial in backlog.stale}
        warning = (
            f" That replaces {counted(len(replaced), 'imported trial')}, as bundles have no "
            "models; their other scores then read as missing."
        )
        return (
            f"{self.plan.manifest.sweep} at the {self.plan.budget} budget on "
            f"{', '.join(self.plan.catalogs)}: {counted(len(self.trials), 'trial')}, "
            f"{len(backlog.to_train)} to train; "
            f"{counted(len(self.plan.evaluations), 'evaluation')}, "
            f"{len(backlog.to_score)} to score."
        ) + (warning if replaced else "")

    def run(self, launch: Launch, on_start: Callable[[], object]) -> None:
        """Calls `on_start` once nothing can be refused any more."""
        backlog = self.backlog()
        say(self.summary(backlog))
        if not backlog.to_score:
            self.tracker.log_finished(self.plan.evaluations)
            return
        self.storage.require_writable()
        with launch.ray(self.plan, [each.config for each in backlog.to_score]) as allotment:
            on_start()
            self._execute(self._prepare(backlog), allotment, launch.cpus)

    def _prepare(self, backlog: Backlog) -> Backlog:
        """Gives the storage the models that the backlog builds on, and takes stale ones away."""
        stale = {trial.id for trial in backlog.stale}
        lost = frozenset(
            trial.id
            for trial in trials_of(backlog.to_score)
            if trial.id in self.tracker.trained - stale
            and not (self.storage.training(trial) or self.tracker.restore(trial))
        )
        if lost:
            say(f"Training {counted(len(lost), 'trial')} again, as their models are gone.")
            backlog = self.backlog(lost)
        for trial in backlog.stale:
            self.tracker.forget(trial)
        self.tracker.log_finished(self.plan.evaluations)
        return backlog

    def _execute(self, backlog: Backlog, allotment: cluster.Allotment, threads: int) -> None:
        # Not before now, because it imports ray.
        from orchestrator.tuning import run_jobs

        progress = Progress(backlog.to_train, self.names, Console(stderr=True))
        deadline = allotment.limits.deadline
        jobs = group_jobs(backlog.to_score, self.plan.data, self.storage, threads, deadline)
        try:
            with progress.live:
                run_jobs(jobs, allotment, lambda event: self._handle(event, progress, backlog))
        finally:
            self.tracker.catch_up()
            self.tracker.log_finished(backlog.to_score)
            self.tracker.close()

    def _handle(self, event: Event, progress: Progress, backlog: Backlog) -> None:
        trial = self.trials[event.trial_id]
        if event.point is not None:
            points = [event.point] if event.point else []
            progress.advance(trial.id, int(event.point.get("step", 0)))
            self.tracker.attempt(lambda: self.tracker.log_points(trial, points))
            return
        affected = [each for each in backlog.to_score if trial.id in each.trial.chain_ids]
        if error := event.error:
            self.failures[trial.id] = error.splitlines()[0]
            for each in trials_of(affected):
                if trial.id in each.chain_ids:
                    reason = self.failures.get(each.id, "its first stage failed")
                    progress.end(each.id, f"FAILED: {reason}", failed=True)
            self.tracker.attempt(lambda: self.tracker.log_failure(trial, error))
        elif record := self.storage.training(trial):
            outcome = f"validation {record.val_accuracy:.1f}% in {duration(record.seconds)}"
            progress.end(trial.id, outcome)
            self.tracker.attempt(lambda: self.tracker.log_finished(affected))
