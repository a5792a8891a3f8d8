"""`python -m orchestrator.report`: a sweep's tables from MLflow alone, training nothing."""

from pathlib import Path
from typing import Annotated

import typer

import orchestrator
from orchestrator.flags import OnlyFlag, SeedsFlag, SetFlag, SweepArgument, read_seeds
from orchestrator.tables.captions import MOST_DECIMALS, Interval
from trainers.common.commands import BudgetFlag, DataFlag, run_command
from trainers.common.words import say
from trainers.errors import Refusal
from trainers.options import split_pairs
from trainers.training.budgets import load_budget

ExportFlag = Annotated[
    Path | None,
    typer.Option(envvar="FEWSHOT_EXPORT", metavar="FILE", help="Also write them as a bundle."),
]
ImportFlag = Annotated[
    list[Path] | None,
    typer.Option(
        "--import",
        envvar="FEWSHOT_IMPORT",
        metavar="FILE",
        help="First merge this bundle into the store. Repeatable.",
    ),
]
DecimalsFlag = Annotated[
    int,
    typer.Option(
        envvar="FEWSHOT_DECIMALS", metavar="N", min=0, max=MOST_DECIMALS, help="Of the LaTeX table."
    ),
]
IntervalFlag = Annotated[
    Interval, typer.Option(envvar="FEWSHOT_INTERVAL", help="What the LaTeX table's is over.")
]


def report(
    name: SweepArgument = None,
    data: DataFlag = None,
    budget: BudgetFlag = None,
    overrides: SetFlag = None,
    only: OnlyFlag = None,
    seeds: SeedsFlag = None,
    export: ExportFlag = None,
    imports: ImportFlag = None,
    decimals: DecimalsFlag = 1,
    interval: IntervalFlag = "seeds",
) -> None:
    """Print and write a sweep's tables from the MLflow store.

    It reads no data: --data only implies the quick budget, as it does for a sweep. With neither
    --data nor --budget, the budget is the one that ran last.
    """
    if not name and (export or not imports):
        raise Refusal("Name a sweep or a sweep file, such as: python -m orchestrator.report paper")
    changes, kept = split_pairs(overrides or ()), split_pairs(only or ())
    budget = load_budget(budget, has_data=True).name if budget or data else None
    if export:
        # Late, so that --help does not wait for pandas.
        from orchestrator.bundles.bundle_file import check_destination

        check_destination(export)
    if imports:
        orchestrator.import_bundles(*imports)
    if not name:
        return
    results = orchestrator.load_results(
        name, budget=budget, overrides=changes, only=kept, seeds=read_seeds(seeds)
    )
    if export:
        orchestrator.export_bundle(results, export)
    # First, since a reader such as `head` ends the command by closing the pipe.
    results.write(decimals, interval)
    results.print()
    if left_out := results.manifest.left_out:
        flags = f"--budget {results.manifest.tables[0].budget} and these selectors"
        say(f"\nNothing has run with {flags} of: {', '.join(left_out)}.")


if __name__ == "__main__":
    run_command(report)
