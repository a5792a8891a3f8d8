"""What a sweep would do: `--dry-run` and `--estimate`."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from orchestrator.compute.launch import Launch
from orchestrator.execution.backlog import find_backlog, summary
from orchestrator.execution.estimate import forecast
from orchestrator.planning.plan import Plan, trials_of
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.run_names import trial_name
from orchestrator.tracking.trial_runs import TrialRuns
from trainers.common.words import counted, duration
from trainers.storage.trial_folders import Storage

TRIAL_COLUMNS = ["trial_id", "status", "name", "tables"]


@dataclass(frozen=True)
class Preview:
    summary: str
    # With TRIAL_COLUMNS. A search has none until it draws them.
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


def preview_plan(plan: Plan, storage: Storage, probe_on: Launch | None) -> Preview:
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
    if not (probe_on and backlog.to_score):
        return Preview(*known, {})
    expected = forecast(plan, backlog, storage, probe_on)
    parts = {**tables, "all, with shared trials once": plan.evaluations}
    hours = {name: expected.seconds(evaluations) / 3600 for name, evaluations in parts.items()}
    return Preview(*known, hours, expected.allotment.at_once())
