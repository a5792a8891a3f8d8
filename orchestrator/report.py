"""`python -m orchestrator.report`: a sweep's tables from MLflow alone, training nothing."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.recall import arguments_for, recall
from orchestrator.selection import OnlyFlag, SeedsFlag, SetFlag, SweepArgument
from trainers.budgets import load_budget
from trainers.cli import BudgetFlag, DataFlag, run_command
from trainers.errors import Refusal
from trainers.options import split_pairs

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


def _import(files: list[Path]) -> None:
    from orchestrator.bundle import read_bundle
    from orchestrator.exchange import merge
    from orchestrator.store import Store

    # All are read first, so that a bad one leaves the store as it was.
    for file, bundle in [(each, read_bundle(each)) for each in files]:
        outcomes = ", ".join(f"{n} {what}" for what, n in merge(bundle, Store()).items())
        command = f"python -m orchestrator.report {arguments_for(bundle.manifest)}"
        print(f"Trials of {file}: {outcomes or 'none'}. Its tables: {command}", file=sys.stderr)


def report(
    name: SweepArgument = None,
    data: DataFlag = None,
    budget: BudgetFlag = None,
    overrides: SetFlag = None,
    only: OnlyFlag = None,
    seeds: SeedsFlag = None,
    export: ExportFlag = None,
    imports: ImportFlag = None,
) -> None:
    """Print and write a sweep's tables from the MLflow store.

    It reads no data: --data only implies the quick budget, as it does for a sweep. With neither
    --data nor --budget, the budget is the one that ran last.
    """
    if not name and (export or not imports):
        raise Refusal("Name a sweep or a sweep file, such as: python -m orchestrator.report paper")
    if budget or data:
        budget = load_budget(budget, has_data=True).name
    given = split_pairs(overrides or ())

    # Late, so that --help does not wait for MLflow.
    from orchestrator.bundle import check_destination, write_bundle
    from orchestrator.exchange import bundle_of
    from orchestrator.results import write_results
    from orchestrator.store import Store

    if export:
        check_destination(export)
    _import(imports or [])
    if not name:
        return
    store = Store()
    manifest = recall(name, store.manifests(), budget, given, only or (), seeds)
    if export:
        write_bundle(bundle_of(manifest, store), export)
    write_results(manifest, store.evaluations(), store).print()
    if manifest.left_out:
        flags = f"--budget {manifest.tables[0].budget} and these selectors"
        print(
            f"\nNothing has run with {flags} of: {', '.join(manifest.left_out)}.", file=sys.stderr
        )


if __name__ == "__main__":
    run_command(report)
