"""`python -m orchestrator.sweep`: plan, run what is missing, print and write the tables."""

import signal
import sys
from typing import Annotated

import typer
from rich.console import Console

from orchestrator.plan import Plan, make_plan
from orchestrator.selection import OnlyFlag, SeedsFlag, SetFlag, SweepArgument
from orchestrator.sweep_file import load_sweep, shipped_names
from trainers.budgets import load_budget
from trainers.cli import FAILED, INTERRUPTED, BudgetFlag, DataFlag, run_command
from trainers.data import datasets
from trainers.errors import Refusal
from trainers.storage import DEFAULT_FOLDER, Storage


def sweep(
    name: SweepArgument = None,
    data: DataFlag = None,
    budget: BudgetFlag = None,
    overrides: SetFlag = None,
    only: OnlyFlag = None,
    redo: Annotated[
        list[str] | None,
        typer.Option(
            envvar="FEWSHOT_REDO", metavar="KEY=A,B", help="Train these again. Repeatable."
        ),
    ] = None,
    seeds: SeedsFlag = None,
    cpus_per_trial: Annotated[
        int, typer.Option(envvar="FEWSHOT_CPUS_PER_TRIAL", metavar="N", min=1, help="Threads.")
    ] = 1,
    gpus_per_trial: Annotated[
        float | None,
        typer.Option(
            envvar="FEWSHOT_GPUS_PER_TRIAL",
            metavar="X",
            min=0,
            help="A fraction lets trials share a card.",
            show_default="1 if there is a GPU",
        ),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            envvar=["FEWSHOT_ADDRESS", "RAY_ADDRESS"],
            metavar="RAY",
            help="A Ray cluster to join: auto or HOST:PORT.",
            show_default="start a local Ray",
        ),
    ] = None,
    storage: Annotated[
        str,
        typer.Option(
            envvar="FEWSHOT_STORAGE",
            metavar="URI",
            help="A folder for checkpoints and models, which every node can reach.",
        ),
    ] = str(DEFAULT_FOLDER),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", envvar="FEWSHOT_DRY_RUN", help="List the trials and stop.")
    ] = False,
    list_sweeps: Annotated[
        bool, typer.Option("--list", envvar="FEWSHOT_LIST", help="List the shipped sweeps.")
    ] = False,
) -> None:
    """Run a sweep's missing trials, then print its tables and write them under results/.

    Exit status: 0 done, 1 some trial failed, 2 refused, 130 interrupted.
    """
    if list_sweeps:
        for each in map(load_sweep, shipped_names()):
            print(f"{each.name:22}{each.title}")
        return
    if name is None:
        raise Refusal("Name a sweep, such as ablations, or a YAML file. --list shows the sweeps.")
    plan = make_plan(
        load_sweep(name),
        load_budget(budget, has_data=data is not None),
        (data or datasets.DEFAULT_FOLDER).absolute(),
        overrides=overrides or (),
        only=only or (),
        redo=redo or (),
        seeds=seeds,
    )
    if dry_run:
        _list_trials(plan, Storage.at(storage))
        return
    flags = {
        "budget": plan.budget,
        "data": ", ".join(plan.catalogs),
        "set": " ".join(overrides or ()),
        "only": " ".join(only or ()),
        "seeds": str(seeds or ""),
    }
    flags = {flag: value for flag, value in flags.items() if value}
    raise typer.Exit(
        _run(plan, Storage.at(storage), flags, address, cpus_per_trial, gpus_per_trial)
    )


def _list_trials(plan: Plan, storage: Storage) -> None:
    # Late, here and below, so that --help and refusals do not wait for MLflow.
    from orchestrator.driver import Driver
    from orchestrator.store import Store

    driver = Driver(plan, Store(), storage, Console(stderr=True))
    backlog = driver.backlog()
    waiting = {trial.id for trial in backlog.to_train}
    for trial_id, name in driver.names.items():
        print(f"{trial_id}  {'to train' if trial_id in waiting else 'done':8}  {name}")
    print(driver.summary(backlog))


def _run(
    plan: Plan,
    storage: Storage,
    flags: dict[str, str],
    address: str | None,
    cpus: int,
    gpus: float | None,
) -> int:
    from orchestrator.driver import Driver
    from orchestrator.results import results_folder, write_results
    from orchestrator.store import Store
    from orchestrator.sweep_run import record_manifest, record_tables

    folder = results_folder(plan.manifest.sweep)
    store = Store()
    store.prepare_for_writing()
    driver = Driver(plan, store, storage, Console(stderr=True))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Recorded before training too, so that `report` can show a sweep that is under way.
        driver.run(address, cpus, gpus, lambda: record_manifest(store, plan.manifest, flags))
    except KeyboardInterrupt:
        how = "the command without --redo" if plan.redo else "the command"
        print(f"Interrupted. Repeat {how} to go on from the checkpoints.", file=sys.stderr)
        return INTERRUPTED

    records = store.evaluations()
    missing = sum(evaluation.id not in records for evaluation in plan.evaluations)
    results = write_results(plan.manifest.selected(), records)
    run_id = record_manifest(store, plan.manifest, flags)
    record_tables(store, run_id, results, "FAILED" if missing else "FINISHED")
    results.print()
    print(f"\nThe tables are in {folder}. `mlflow ui` shows the runs.", file=sys.stderr)
    for trial_id, reason in driver.failures.items():
        print(f"Failed: {driver.names[trial_id]}: {reason}", file=sys.stderr)
    if missing:
        print(f"{missing} of {len(plan.evaluations)} evaluations are missing.", file=sys.stderr)
    return FAILED if missing else 0


if __name__ == "__main__":
    run_command(sweep)
