"""The one rule for what is done: an evaluation is done when a live MLflow run holds its record.

The storage is only the workers' desk. What lies there finished is recorded, and so becomes done,
without running again. Everything else that a plan asks for is the backlog.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.planning.plan import Plan, trials_of
from orchestrator.tracking.trial_runs import TrialRuns
from trainers.common.words import counted
from trainers.errors import Refusal
from trainers.options import Role
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.trial_folders import Storage


@dataclass(frozen=True)
class Backlog:
    # Finished once, but to be trained again.
    stale: list[Trial]
    to_train: list[Trial]
    # With other tables' scorings of the trials whose runs will be replaced.
    to_score: list[Evaluation]


def _recorded_scorings(trial: Trial, plan: Plan, runs: TrialRuns) -> Iterator[Evaluation]:
    """Those that the plan's data, and today's code, can make again."""
    names = trial.config.values(Role.SCORING).keys() - {"method"}
    for key, options in runs.scorings.get(trial.id, {}).items():
        scoring: dict[str, Any] = {name: options[name] for name in names & options.keys()}
        with suppress(Refusal, KeyError):
            if (found := Evaluation.on(replace(trial.config, **scoring), plan.catalogs)).id == key:
                yield found


def find_backlog(
    plan: Plan, runs: TrialRuns, storage: Storage, lost: frozenset[str] = frozenset()
) -> Backlog:
    """Changes nothing. `lost` are trials whose models are gone."""

    def done(evaluation: Evaluation) -> bool:
        # A model trained here is not the one that an imported run's scores came from.
        replaced = evaluation.trial.id in runs.imported and storage.training(evaluation.trial)
        return evaluation.id in runs.evaluated and not replaced

    def awaits_recording(evaluation: Evaluation) -> bool:
        return bool(storage.training(evaluation.trial) and storage.evaluation(evaluation))

    trials = trials_of(plan.evaluations)
    again = {trial.id for trial in plan.redo} | runs.being_redone | lost
    # Deleting a run undoes its trial, whatever the storage still holds.
    again |= {trial.id for trial in trials if trial.id in runs.deleted and storage.training(trial)}
    stale = {trial.id: trial for trial in trials if trial.chain_ids & again}
    replaced = (
        t for t in trials if t.id in stale or (t.id in runs.imported and storage.training(t))
    )
    others = (each for trial in replaced for each in _recorded_scorings(trial, plan, runs))
    planned = {each.id for each in plan.evaluations}
    to_score = [
        each
        for each in (*plan.evaluations, *(each for each in others if each.id not in planned))
        if each.trial.id in stale or not (done(each) or awaits_recording(each))
    ]
    needed = (trial for trial in trials_of(to_score) if trial.id not in stale)
    # A bundle has scores and no models.
    if absent := {t.id for t in needed if t.id in runs.imported and not storage.training(t)}:
        return find_backlog(plan, runs, storage, lost | absent)
    to_train = [
        trial
        for trial in trials_of(to_score)
        if trial.id in stale or not (trial.id in runs.trained or storage.training(trial))
    ]
    return Backlog(list(stale.values()), to_train, to_score)


def summary(plan: Plan, backlog: Backlog, runs: TrialRuns) -> str:
    replaced = runs.imported & {trial.id for trial in backlog.stale}
    warning = (
        f" That replaces {counted(len(replaced), 'imported trial')}, as bundles have no models."
    ) * bool(replaced)
    others = len({each.id for each in backlog.to_score} - {each.id for each in plan.evaluations})
    warning += f" It also renews {counted(others, 'evaluation')} of other tables." * bool(others)
    if plan.awaited:
        warning += f" The searches' winners will add {counted(len(plan.awaited), 'evaluation')}."
    return (
        f"{plan.manifest.sweep} at the {plan.budget} budget on {', '.join(plan.catalogs)}: "
        f"{counted(len(trials_of(plan.evaluations)), 'trial')}, {len(backlog.to_train)} to train; "
        f"{counted(len(plan.evaluations), 'evaluation')}, "
        f"{len(backlog.to_score) - others} to score.{warning}"
    )
