"""Optuna proposes, Tune runs, and ASHA stops the trials that lag. All searches share one Tune run.

Tune's own OptunaSearch records a stopped trial as complete, which would let it win.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import optuna
from optuna.trial import TrialState
from ray.tune.search import Searcher

from orchestrator.compute.allotment import Allotment
from orchestrator.execution.transfers import Transfers
from orchestrator.planning.searches import Search
from orchestrator.runners.gpu_shares import pack
from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.tune_callback import Relay
from orchestrator.runners.tune_runner import fit
from orchestrator.search.halving import Halving
from orchestrator.search.proposing import ask
from orchestrator.search.study import DIVERGED, FAILED, SECONDS, TRIAL_ID, answered, trials_left
from orchestrator.search.worker import (
    OBJECTIVE,
    PROGRESS,
    STANDING,
    TRAINED_FOR,
    VALIDATED_FOR,
    run_candidate,
)
from orchestrator.tracking.outbox import Outbox
from orchestrator.tracking.run_names import trial_name
from trainers.common.words import say
from trainers.storage.identity import Evaluation, Trial


class _Exploration:
    """One search, as far as this command has got with it."""

    def __init__(self, search: Search, study: optuna.Study, blank: Job) -> None:
        self.search, self.study, self.blank = search, study, blank
        self.first_number = len(study.trials)
        self.failed = 0
        self.halving = Halving()
        for earlier in answered(study.trials):
            for progress, accuracy in sorted(earlier.intermediate_values.items()):
                self.halving.lags(earlier.number, progress, accuracy)

    @property
    def left(self) -> int:
        """A failure takes a trial's place until the command is repeated."""
        return max(0, trials_left(self.search, self.study.get_trials(deepcopy=False)) - self.failed)


@dataclass(frozen=True)
class _Candidate:
    of: _Exploration
    asked: optuna.Trial
    evaluation: Evaluation
    seconds: dict[str, float] = field(default_factory=dict)
    reported: set[int] = field(default_factory=set)

    @property
    def words(self) -> str:
        return " ".join(f"{k}={v}" for k, v in self.of.search.options_at(self.asked.params).items())


class _Searcher(Searcher):
    def __init__(
        self, explorations: list[_Exploration], transfers: Transfers, share: Allotment
    ) -> None:
        super().__init__(OBJECTIVE, "max")
        self.to_ask = Counter({each: each.left for each in explorations})
        self.transfers = transfers
        self.tracker = transfers.tracker
        self.outbox = Outbox(self.tracker.store)
        self.relay = Relay(lambda event: self.outbox.post(lambda: self.record(event)), share)
        self.given_up: list[Trial] = []
        self.running: dict[str, _Candidate] = {}
        self.explored_by: dict[str, _Exploration] = {}
        self.stages: dict[str, Trial] = {}
        self.failures: dict[str, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher for a restore, which the study makes needless.
        return {}

    def suggest(self, trial_id: str) -> dict[str, Any]:
        # The fewer of a search's trials run at once, the more each can learn from the others.
        busy = Counter(each.of for each in self.running.values())
        chosen = min(+self.to_ask, key=busy.__getitem__)
        self.to_ask[chosen] -= 1
        asked = ask(chosen.study, chosen.search, chosen.first_number)
        evaluation = chosen.search.evaluation_at(asked.params)
        asked.set_user_attr(TRIAL_ID, evaluation.trial.id)
        seconds = {stage.id: 0.0 for stage in evaluation.trial.chain}
        asked.set_user_attr(SECONDS, seconds)
        self.running[trial_id] = candidate = _Candidate(chosen, asked, evaluation, seconds)
        label = f"{candidate.words}, search of {chosen.search.name}"
        self.outbox.post(lambda: self.tracker.introduce(evaluation.trial, label))
        self.explored_by[evaluation.id] = chosen
        self.stages |= {stage.id: stage for stage in evaluation.trial.chain}
        return {"job": replace(chosen.blank, evaluations=[evaluation])}

    def lags(self, trial_id: str, result: Mapping[str, Any]) -> bool:
        candidate = self.running[trial_id]
        halving, number = candidate.of.halving, candidate.asked.number
        return PROGRESS in result and halving.lags(number, result[PROGRESS], result[STANDING])

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        candidate = self.running[trial_id]
        if TRAINED_FOR in result:
            candidate.seconds[result["event"].trial_id] = result[TRAINED_FOR]
        if VALIDATED_FOR in result:
            evaluation = candidate.evaluation
            candidate.seconds[f"{evaluation.trial.id} {evaluation.id}"] = result[VALIDATED_FOR]
        if PROGRESS in result and result[PROGRESS] not in candidate.reported:
            candidate.reported.add(result[PROGRESS])
            candidate.asked.report(result[STANDING], result[PROGRESS])

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        last = result or {}
        self.on_trial_result(trial_id, last)
        candidate = self.running.pop(trial_id)
        search, study, asked = candidate.of.search, candidate.of.study, candidate.asked
        event: Event = last.get("event") or Event(candidate.evaluation.trial.id)
        asked.set_user_attr(SECONDS, candidate.seconds)
        if event.outgrew_its_share or (error and trial_id in self.relay.recovered):
            study.tell(asked, state=TrialState.FAIL)
            return
        if OBJECTIVE in last:
            study.tell(asked, last[OBJECTIVE])
            outcome = f"validation {last[OBJECTIVE]:.1f}%"
        elif error or event.error:
            outcome = f"FAILED: {self._fail(candidate, event)}"
        else:
            study.tell(asked, state=TrialState.PRUNED)
            self.given_up.append(stage := self.stages[event.trial_id])
            self.outbox.post(lambda: self.transfers.record_stopped(stage))
            outcome = f"stopped early, {last[PROGRESS]}% of the way"
        done = search.size - candidate.of.left
        say(f"{search.name} [{done}/{search.size}] {candidate.words}: {outcome}")

    def _fail(self, candidate: _Candidate, event: Event) -> str:
        account = event.account if event.error else "its worker kept dying"
        reason = account.partition("\n")[0]
        candidate.asked.set_user_attr(DIVERGED if event.diverged else FAILED, reason)
        candidate.of.study.tell(candidate.asked, state=TrialState.FAIL)
        if not event.diverged:
            candidate.of.failed += 1
            self.failures[trial_name(candidate.evaluation.trial, self.tracker.budget)] = account
        return reason

    def record(self, event: Event) -> None:
        self.transfers.record_news(self.stages[event.trial_id], event)


def _one_round(searcher: _Searcher) -> None:
    count = searcher.to_ask.total()
    try:
        fit(
            run_candidate,
            {},
            count,
            searcher.relay,
            searcher.lags,
            search_alg=searcher,
            num_samples=count,
        )
    finally:
        for stage in searcher.given_up:
            searcher.transfers.storage.tidy(stage)
        searcher.outbox.close()
        for stage in searcher.stages.values():
            searcher.transfers.record_training(stage)
        searcher.tracker.close()


def explore(
    studies: list[tuple[Search, optuna.Study]],
    blank: Job,
    transfers: Transfers,
    allotment: Allotment,
) -> dict[str, str]:
    """Runs the trials that the studies lack, and returns the failures by the trials' names."""
    usual = [replace(blank, evaluations=[search.usual]) for search, _ in studies]
    count = sum(trials_left(search, study.trials) for search, study in studies)
    usual, allotment = pack(usual, allotment, max(1, count))
    # Without a limit, Tune would ask for every point before any had an answer.
    share, failures = replace(allotment, slots=allotment.at_once()), dict[str, str]()
    explorations = [_Exploration(*pair, job) for pair, job in zip(studies, usual, strict=True)]
    while any(each.left for each in explorations):
        _one_round(searcher := _Searcher(explorations, transfers, share))
        failures |= searcher.failures
        for job in searcher.relay.unlucky:
            exploration = searcher.explored_by[job.evaluations[0].id]
            exploration.blank = max(exploration.blank, job, key=lambda each: each.gpus)
    return failures
