"""Carrying out a plan: run what is missing, and record what comes back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rich.console import Console

from orchestrator.compute import slurm
from orchestrator.compute.allotment import Request
from orchestrator.compute.launch import Launch, prepare
from orchestrator.execution.backlog import Backlog, find_backlog, summary
from orchestrator.execution.progress import Progress
from orchestrator.execution.replacing import Replacements
from orchestrator.execution.transfers import Transfers
from orchestrator.planning.plan import Plan, trials_of
from orchestrator.runners.jobs import Event, Job, group_jobs
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.outbox import Outbox
from orchestrator.tracking.run_names import labels_by_trial, trial_name
from orchestrator.tracking.table_tags import tags_by_trial
from orchestrator.tracking.tracker import Tracker
from trainers import plugins
from trainers.common.words import counted, duration, say
from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.errors import StorageFault
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage, note_uses

Runner = Callable[[list[Job], Callable[[Event], None]], None]


@contextmanager
def runner_for(
    launch: Launch, catalogs: Mapping[str, Catalog], configs: Sequence[Config]
) -> Iterator[Runner]:
    """Refuses, before it yields, what could not run. Its imports are late, as Ray's is slow."""
    if launch.slurm is None:
        with launch.ray(catalogs, configs) as allotment:
            from orchestrator.runners import tune_runner

            yield lambda jobs, handle: tune_runner.run_jobs(jobs, allotment, handle)
        return
    request = Request(launch.cpus, launch.gpus, frozenset(each.device for each in configs))
    options = slurm.job_options(launch.slurm, request)
    prepare(catalogs, configs)
    from orchestrator.runners import slurm_runner

    yield lambda jobs, handle: slurm_runner.run_jobs(jobs, options, launch.limits, handle)


class Driver:
    def __init__(
        self, plan: Plan, store: MlflowStore, storage: Storage, files: Iterable[Path] = ()
    ) -> None:
        """`files` are the user's own sweep files."""
        self.plan = plan
        self.files = list(files)
        self.storage = storage
        self.tracker = Tracker(store, plan.budget, tags_by_trial(plan), labels_by_trial(plan))
        self.trials = {trial.id: trial for trial in trials_of(plan.evaluations)}
        self.names = {key: trial_name(trial, plan.budget) for key, trial in self.trials.items()}
        # The first line of the reason and the command that debugs it, by trial id.
        self.failures: dict[str, str] = {}

    @cached_property
    def transfers(self) -> Transfers:
        """It creates the store, so it waits until nothing can be refused any more."""
        return Transfers(self.tracker.store.as_user_of(self.storage), self.tracker)

    def run(self, launch: Launch, on_start: Callable[[], object]) -> None:
        """`on_start` records the sweep, once nothing can be refused any more."""
        backlog = find_backlog(self.plan, self.tracker.runs, self.storage)
        say(summary(self.plan, backlog, self.tracker.runs))
        if not backlog.to_score:
            # A storage that is read-only can serve a finished sweep.
            with suppress(OSError, StorageFault):
                note_uses(self.transfers.storage, self.trials.values())
            self.transfers.record(self._with_others(backlog))
            return
        self.storage.require_writable()
        configs = [each.config for each in backlog.to_score]
        with runner_for(launch, self.plan.catalogs, configs) as runner:
            self._execute(self._prepare(backlog), runner, launch, on_start)

    def _prepare(self, backlog: Backlog) -> Backlog:
        """Gives the storage the models that the backlog builds on."""
        note_uses(self.transfers.storage, self.trials.values())
        stale = {trial.id for trial in backlog.stale}
        lost = frozenset(
            trial.id
            for trial in trials_of(backlog.to_score)
            if trial.id in self.tracker.runs.trained
            and trial.id not in stale
            and not (self.storage.training(trial) or self.transfers.restore(trial))
        )
        if lost:
            say(f"Training {counted(len(lost), 'trial')} again, as their models are gone.")
            backlog = find_backlog(self.plan, self.tracker.runs, self.storage, lost)
        self.transfers.record(self._with_others(backlog))
        return backlog

    def _with_others(self, backlog: Backlog) -> list[Evaluation]:
        """The plan's evaluations and the backlog's, but for those of stale trials."""
        stale = {trial.id for trial in backlog.stale}
        both = {each.id: each for each in (*self.plan.evaluations, *backlog.to_score)}
        return [each for each in both.values() if each.trial.id not in stale]

    def _execute(
        self, backlog: Backlog, runner: Runner, launch: Launch, on_start: Callable[[], object]
    ) -> None:
        console, limits = Console(stderr=True, force_jupyter=False), launch.limits
        progress = Progress(backlog.to_train, self.names, console, limits)
        again = Replacements(backlog, self.transfers)
        again.begin({trial.id for trial in self.plan.redo})
        plain = [each for each in backlog.to_score if each.trial.id not in again.staged]
        staged = [each for each in backlog.to_score if each.trial.id in again.staged]
        like = Job([], self.plan.data, self.storage, launch.cpus, limits.deadline)
        like = replace(like, budget=self.plan.budget, commit=plugins.users_commit(self.files))
        jobs = [
            job
            for work, storage in ((plain, again.storage), (staged, again.staging))
            for job in group_jobs(work, replace(like, storage=storage))
        ]
        outbox = Outbox(self.tracker.store)
        outbox.post(on_start)

        def handle(event: Event) -> None:
            trial, is_staged = self.trials[event.trial_id], event.trial_id in again.staged
            self._show(event, progress, backlog, again.staging if is_staged else self.storage)
            if not is_staged:
                outbox.post(lambda: self._record(event, plain))
            elif event.point is None:
                if event.error:
                    outbox.post(lambda: self.transfers.record_failed_redo(trial, again.staging))
                outbox.post(lambda: again.settle(trial.id))

        try:
            with progress.live:
                runner(jobs, handle)
        finally:
            outbox.close()
            self.transfers.record(plain)
            again.end(self.failures)
            for interrupted in self.tracker.running:
                self.transfers.record_output(self.trials[interrupted])
            self.tracker.close()

    def _show(self, event: Event, progress: Progress, backlog: Backlog, storage: Storage) -> None:
        trial = self.trials[event.trial_id]
        if event.point is not None:
            progress.advance(trial.id, int(event.point.get("step", 0)))
        elif event.error:
            self.failures[trial.id] = event.account
            for each in (x for x in trials_of(backlog.to_score) if trial.id in x.chain_ids):
                reason = self.failures.get(each.id, "its first stage failed")
                progress.end(each.id, f"FAILED: {reason}", failed=True)
        elif record := storage.training(trial):
            outcome = f"validation {record.val_accuracy:.1f}% in {duration(record.seconds)}"
            progress.end(trial.id, outcome)

    def _record(self, event: Event, evaluations: list[Evaluation]) -> None:
        trial = self.trials[event.trial_id]
        if event.point is not None or event.error:
            self.transfers.record_news(trial, event)
        else:
            self.transfers.record([x for x in evaluations if trial.id in x.trial.chain_ids])
