"""`python -m orchestrator.appendix`: what a reproducibility checklist asks, from MLflow alone."""

from pathlib import Path
from typing import Annotated

import typer

import orchestrator
from orchestrator.flags import OnlyFlag, SeedsFlag, SetFlag, read_seeds
from trainers.common.commands import BudgetFlag, DataFlag, run_command
from trainers.common.words import counted, listed, say
from trainers.errors import Refusal
from trainers.options import split_pairs
from trainers.training.budgets import load_budget


def appendix(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME|FILE.yaml...")] = None,
    data: DataFlag = None,
    budget: BudgetFlag = None,
    overrides: SetFlag = None,
    only: OnlyFlag = None,
    seeds: SeedsFlag = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the two files.")] = Path("results"),
) -> None:
    """Write a paper's appendix for these sweeps: options, seeds, hardware, versions and compute.

    It finds their tables as `report` does, and reads no data.
    """
    if not names:
        raise Refusal("Name the paper's sweeps, such as: python -m orchestrator.appendix mine.yaml")
    changes, kept = split_pairs(overrides or ()), split_pairs(only or ())
    budget = load_budget(budget, has_data=True).name if budget or data else None
    results = [
        orchestrator.load_results(
            name, budget=budget, overrides=changes, only=kept, seeds=read_seeds(seeds)
        )
        for name in names
    ]
    files = orchestrator.write_appendix(*results, folder=out)
    say(f"Wrote {listed(list(map(str, files)))}.")
    if left_out := [name for each in results for name in each.manifest.left_out]:
        say(f"It leaves out {listed(left_out)}, of which nothing has run with these flags.")
    if missing := {evaluation for each in results for evaluation in each.missing}:
        say(f"It lacks {counted(len(missing), 'evaluation')} that the tables ask for.")


if __name__ == "__main__":
    run_command(appendix)
