"""What a sweep would do: `--dry-run` and `--estimate`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from orchestrator.compute.launch import Launch
from orchestrator.execution.backlog import Backlog, find_backlog, summary
from orchestrator.execution.estimate import Forecast, forecast
from orchestrator.planning.plan import Plan, trials_of
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.run_names import trial_name
from orchestrator.tracking.trial_runs import TrialRuns
from trainers.common.words import counted, duration
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage

TRIAL_COLUMNS = ["trial_id", "status", "name", "tables"]


@dataclass(frozen=True)
class Preview:
    summary: str
    # With TRIAL_COLUMNS. Those that a search has yet to draw or choose are not among them.
    trials: pd.DataFrame
    # The wall time left, by what it is the time of. Empty unless an estimate was asked for.
    hours: dict[str, float]
    trials_at_once: int | None = None

    def print(self) -> None:
        for trial_id, status, name, tables in self.trials.itertuples(index=False):
            sharing = f"  shared by {', '.join(tables)}" if len(tables) > 1 else ""
            print(f"{trial_id}  {status:8}  {name}{sharing}")
        print(self.summary)
        if shared := sum(len(tables) > 1 for tables in self.trials["tables"]):
            print(f"Shared among tables, and trained once: {counted(shared, 'trial')}.")
        if self.hours:
            print(f"\nEstimated time for each table alone, {self.trials_at_once} trials at once:")
        for name, hours in self.hours.items():
            short = f" ({duration(3600 * hours)})" if 0 < hours < 1 else ""
            print(f"{name:{max(map(len, self.hours))}}  {hours:8.2f} h{short}")


def _hours_of_searches(
    expected: Forecast, searched: Sequence[tuple[Evaluation, int]]
) -> dict[str, float]:
    """Were each trial like the unsearched one, and none stopped early."""
    winners = list(expected.plan.awaited.values())
    usual = [each for each, _ in searched]
    searching = replace(expected, backlog=Backlog([], trials_of(usual), usual))
    each_one = [(searching.seconds([each]), count) for each, count in searched]
    spread = sum(one * count for one, count in each_one) / expected.allotment.at_once()
    # A winner's first seed has trained in its search.
    trained = {each.id for each in trials_of(usual)}
    later_seeds = [each for each in trials_of(winners) if each.id not in trained]
    testing = replace(expected, backlog=Backlog([], later_seeds, winners))
    return {
        "the searches, if no trial stops early": max(spread, *(x for x, _ in each_one)) / 3600,
        "the tests of their winners": testing.seconds(winners) / 3600,
    }


def preview_plan(
    plan: Plan,
    storage: Storage,
    probe_on: Launch | None,
    searched: Sequence[tuple[Evaluation, int]] = (),
) -> Preview:
    """`searched` holds each unfinished search's usual trial, and how many trials it has left."""
    runs, tables, users = TrialRuns(MlflowStore()), plan.by_table(), defaultdict(list)
    backlog = find_backlog(plan, runs, storage)
    for table, evaluations in tables.items():
        for trial in trials_of(evaluations):
            users[trial.id].append(table)
    waiting = {trial.id for trial in backlog.to_train}
    rows = [
        (t.id, "to train" if t.id in waiting else "done", trial_name(t, plan.budget), users[t.id])
        for t in trials_of(plan.evaluations)
    ]
    known = summary(plan, backlog, runs), pd.DataFrame(rows, columns=TRIAL_COLUMNS)
    if not (probe_on and (backlog.to_score or searched)):
        return Preview(*known, {})
    guessed = [*(each for each, _ in searched), *plan.awaited.values()]
    probed = Backlog([], backlog.to_train + trials_of(guessed), backlog.to_score + guessed)
    expected = replace(forecast(plan, probed, storage, probe_on), backlog=backlog)
    tuning = _hours_of_searches(expected, searched) if searched else {}
    hours = {name: expected.seconds(each) / 3600 for name, each in tables.items() if each} | tuning
    total = expected.seconds(plan.evaluations) / 3600 + sum(tuning.values())
    hours["all, with shared trials once"] = total
    return Preview(*known, hours, expected.allotment.at_once())
