"""`python -m orchestrator.status`: the store's sweeps, or how far one of them has got."""

import orchestrator
from orchestrator.flags import SetFlag, SweepArgument
from trainers.common.commands import BudgetFlag, run_command
from trainers.errors import Refusal
from trainers.options import split_pairs


def _counts(done: int, running: int, failed: int, waiting: int) -> str:
    return f"{done} done, {running} running, {failed} failed, {waiting} waiting"


def status(
    name: SweepArgument = None, budget: BudgetFlag = None, overrides: SetFlag = None
) -> None:
    """List the sweeps in the MLflow store, or show the state of one sweep's cells."""
    if name:
        cells = orchestrator.sweep_state(
            name, budget=budget, overrides=split_pairs(overrides or ())
        )
        for table, row, column, seed, state, detail in cells.itertuples(index=False):
            print(f"{state:9}{table}: {row}, {column}, seed {seed}{detail and ': '}{detail}")
        states = list(cells["state"])
        print(_counts(*map(states.count, ("done", "running", "failed", "waiting"))))
        return
    if budget or overrides:
        raise Refusal("--budget and --set choose among the runs of one sweep. Name it.")
    sweeps = orchestrator.stored_sweeps()
    for _, arguments, last_run, *counts, outdated in sweeps.itertuples(index=False):
        changed = f"; the code of {outdated} has changed since" if outdated else ""
        print(f"{last_run:%Y-%m-%d %H:%M} UTC  {arguments}: {_counts(*counts)}{changed}")
    if sweeps.empty:
        print("The MLflow store holds no sweep. MLFLOW_TRACKING_URI chooses the store.")


if __name__ == "__main__":
    run_command(status)
