"""Optuna proposes, Tune runs, and ASHA stops the trials that lag.

Tune's own OptunaSearch records a stopped trial as complete, which would let it win.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import optuna
from optuna.trial import TrialState
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from orchestrator.cluster import Allotment
from orchestrator.jobs import Event, Job
from orchestrator.names import trial_name
from orchestrator.progress import say
from orchestrator.search.plan import Search
from orchestrator.search.study import DIVERGED, answered, trials_left
from orchestrator.search.worker import OBJECTIVE, PROGRESS, STANDING, run_candidate
from orchestrator.tracking import Tracker
from orchestrator.tuning import fit
from trainers.identity import Evaluation, Trial

# The worse half stops at a quarter of the training, and again at half of it.
FIRST_RUNG = 25
KEEP_ONE_IN = 2


class _Searcher(Searcher):
    def __init__(self, search: Search, study: optuna.Study, tracker: Tracker, blank: Job) -> None:
        super().__init__(OBJECTIVE, "max")
        self.search = search
        self.study = study
        self.tracker = tracker
        self.blank = blank
        self.given_up: list[Trial] = []
        self.running: dict[str, tuple[optuna.Trial, Evaluation]] = {}
        self.stages: dict[str, Trial] = {}
        self.failures: list[str] = []

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher for a restore, which the study makes needless.
        return {}

    def suggest(self, trial_id: str) -> dict[str, Any]:
        asked = self.study.ask(self.search.distributions)
        evaluation = self.search.evaluation_at(asked.params)
        asked.set_user_attr("trial_id", evaluation.trial.id)
        self.running[trial_id] = asked, evaluation
        self.stages |= {stage.id: stage for stage in evaluation.trial.chain}
        return {"job": replace(self.blank, evaluations=[evaluation])}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        asked, _ = self.running[trial_id]
        known = self.study.trials[asked.number].intermediate_values if PROGRESS in result else {}
        if PROGRESS in result and result[PROGRESS] not in known:
            asked.report(result[STANDING], result[PROGRESS])

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        last = result or {}
        self.on_trial_result(trial_id, last)
        asked, evaluation = self.running.pop(trial_id)
        event: Event = last.get("event") or Event(evaluation.trial.id)
        if OBJECTIVE in last:
            self.study.tell(asked, last[OBJECTIVE])
            outcome = f"validation {last[OBJECTIVE]:.1f}%"
        elif error or event.error:
            reason = (event.error or "its worker kept dying").splitlines()[0]
            if event.diverged:
                asked.set_user_attr(DIVERGED, reason)
            else:
                self.failures.append(
                    f"{trial_name(evaluation.trial, self.tracker.budget)}: {reason}"
                )
            self.study.tell(asked, state=TrialState.FAIL)
            outcome = f"FAILED: {reason}"
        else:
            self.study.tell(asked, state=TrialState.PRUNED)
            self.given_up.append(stage := self.stages[event.trial_id])
            self.tracker.attempt(lambda: self.tracker.log_stopped(stage))
            outcome = f"stopped early, {last[PROGRESS]}% of the way"
        point = " ".join(f"{k}={v}" for k, v in self.search.options_at(asked.params).items())
        done = self.search.trials - trials_left(self.search, self.study.trials)
        say(f"[{done}/{self.search.trials}] {point}: {outcome}")

    def record(self, event: Event) -> None:
        tracker, trial = self.tracker, self.stages[event.trial_id]
        if event.error:
            tracker.log_failure(trial, event.error)
        elif event.point is None:
            tracker.log_trained(trial)
        else:
            tracker.log_points(trial, [event.point])


def _scheduler(study: optuna.Study) -> ASHAScheduler:
    """Knowing the trials of earlier commands."""
    asha = ASHAScheduler(
        PROGRESS, STANDING, "max", 100, FIRST_RUNG, KEEP_ONE_IN, stop_last_trials=False
    )
    unused: Any = None
    for earlier in answered(study.trials):
        stand_in: Any = SimpleNamespace(trial_id=f"earlier {earlier.number}")
        asha.on_trial_add(unused, stand_in)
        for progress, accuracy in sorted(earlier.intermediate_values.items()):
            asha.on_trial_result(unused, stand_in, {PROGRESS: progress, STANDING: accuracy})
    return asha


def explore(
    search: Search, study: optuna.Study, tracker: Tracker, allotment: Allotment, threads: int
) -> list[str]:
    """Runs the trials that the study lacks, and returns the failures."""
    blank = Job([], search.plan.data, tracker.storage, threads, allotment.limits.deadline)
    searcher = _Searcher(search, study, tracker, blank)
    count = trials_left(search, study.trials)
    try:
        fit(
            run_candidate,
            {},
            count,
            # Without a limit, Tune would ask for every point before any had an answer.
            replace(allotment, slots=allotment.at_once()),
            lambda event: tracker.attempt(lambda: searcher.record(event)),
            search_alg=searcher,
            scheduler=_scheduler(study),
            num_samples=count,
        )
    finally:
        for stage in searcher.given_up:
            tracker.storage.tidy(stage)
        tracker.catch_up()
        for stage in searcher.stages.values():
            tracker.log_trained(stage)
        tracker.close()
    return searcher.failures
