"""`python -m orchestrator.report`: a sweep's tables from MLflow alone, training nothing."""

import sys
from typing import Annotated

import typer

from orchestrator.recall import recall
from orchestrator.selection import OnlyFlag, SeedsFlag, SetFlag
from trainers.budgets import load_budget
from trainers.cli import BudgetFlag, DataFlag, run_command
from trainers.options import split_pairs


def report(
    name: Annotated[str, typer.Argument(metavar="NAME|FILE.yaml")],
    data: DataFlag = None,
    budget: BudgetFlag = None,
    overrides: SetFlag = None,
    only: OnlyFlag = None,
    seeds: SeedsFlag = None,
) -> None:
    """Print and write a sweep's tables from the MLflow store.

    It reads no data: --data only implies the quick budget, as it does for a sweep. With neither
    --data nor --budget, the budget is the one that ran last.
    """
    if budget or data:
        budget = load_budget(budget, has_data=True).name
    given = split_pairs(overrides or ())

    # Late, so that --help does not wait for MLflow.
    from orchestrator.results import write_results
    from orchestrator.store import Store

    store = Store()
    manifest = recall(name, store.manifests(), budget, given, only or (), seeds)
    write_results(manifest, store.evaluations(), store).print()
    if manifest.left_out:
        flags = f"--budget {manifest.tables[0].budget} and these selectors"
        print(
            f"\nNothing has run with {flags} of: {', '.join(manifest.left_out)}.", file=sys.stderr
        )


if __name__ == "__main__":
    run_command(report)
