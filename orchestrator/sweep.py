"""`python -m orchestrator.sweep`: plan, run what is missing, print and write the tables."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Annotated

import typer

from orchestrator.launch import Launch
from orchestrator.limits import WAIT_MINUTES, Limits, Stopped
from orchestrator.locations import open_storage
from orchestrator.outages import stopping_at_outages
from orchestrator.plan import make_plan
from orchestrator.progress import say
from orchestrator.search.space import MAX_TRIALS
from orchestrator.selection import OnlyFlag, SeedsFlag, SetFlag, SweepArgument
from orchestrator.sweep_file import load_sweep, shipped_names
from trainers.budgets import load_budget
from trainers.cli import FAILED, INTERRUPTED, BudgetFlag, DataFlag, DownloadFlag, run_command
from trainers.data import datasets
from trainers.errors import Refusal
from trainers.options import split_pairs
from trainers.storage import DEFAULT_FOLDER


@contextmanager
def _ending_early(how: str) -> Iterator[None]:
    try:
        with stopping_at_outages():
            yield
    except KeyboardInterrupt:
        say(f"Interrupted. Repeat {how} to go on from the checkpoints.")
        raise typer.Exit(INTERRUPTED) from None
    except Stopped as stopped:
        say(f"Stopped: {stopped}. Repeat {how} to go on from the checkpoints.")
        raise typer.Exit(stopped.status) from None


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
    trials: Annotated[
        int | None,
        typer.Option(
            envvar="FEWSHOT_TRIALS",
            metavar="N",
            min=1,
            max=MAX_TRIALS,
            help="Trials in a search, those of earlier commands included.",
            show_default="the file's",
        ),
    ] = None,
    download: DownloadFlag = True,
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
            help="For checkpoints and models: a folder that every node has, or s3://BUCKET/FOLDER.",
        ),
    ] = str(DEFAULT_FOLDER),
    max_hours: Annotated[
        float | None,
        typer.Option(
            envvar="FEWSHOT_MAX_HOURS", metavar="H", min=0, help="Then checkpoint and stop."
        ),
    ] = None,
    wait_minutes: Annotated[
        float,
        typer.Option(
            envvar="FEWSHOT_WAIT_MINUTES",
            metavar="M",
            min=0,
            help="Stop after this long with no node that can hold a trial.",
        ),
    ] = WAIT_MINUTES,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", envvar="FEWSHOT_DRY_RUN", help="List the trials and stop.")
    ] = False,
    estimate: Annotated[
        bool,
        typer.Option(
            "--estimate", envvar="FEWSHOT_ESTIMATE", help="As --dry-run, with each table's hours."
        ),
    ] = False,
    list_sweeps: Annotated[
        bool, typer.Option("--list", envvar="FEWSHOT_LIST", help="List the shipped sweeps.")
    ] = False,
) -> None:
    """Run a sweep's missing trials, then print its tables and write them under results/.

    Exit status: 0 done, 1 something failed, 2 refused, 130 interrupted or out of time.
    """
    if list_sweeps:
        for each in map(load_sweep, shipped_names()):
            print(f"{each.name:22}{each.title}")
        return
    if name is None:
        raise Refusal("Name a sweep, such as ablations, or a YAML file. --list shows the sweeps.")
    chosen = load_sweep(name)
    if chosen.space and (only or redo):
        raise Refusal("A search has no grid for --only or --redo. --set KEY=VALUE pins an option.")
    if trials and not chosen.space:
        raise Refusal(f"--trials is for a search, and {chosen.name} has no ranges.")
    for flag, value in {"--max-hours": max_hours, "--wait-minutes": wait_minutes}.items():
        if value is not None and math.isnan(value):
            raise Refusal(f"{flag} must be a number.")
    deadline = math.inf if max_hours is None else time.time() + 3600 * max_hours
    launch = Launch(address, cpus_per_trial, gpus_per_trial, Limits(deadline, wait_minutes))
    place = open_storage(storage)
    own = datasets.names_own([split_pairs(overrides or ()), *chosen.every_options()])
    planned = partial(
        make_plan,
        budget=load_budget(budget, has_data=data is not None or own),
        data=(data or datasets.DEFAULT_FOLDER).absolute(),
        overrides=overrides or (),
        only=only or (),
        redo=redo or (),
        seeds=seeds,
        download=download and not (dry_run or estimate),
        tell=cache(say),
    )
    flags = {"set": " ".join(overrides or ()), "only": " ".join(only or ()), "seeds": seeds}
    given = {flag: str(value) for flag, value in flags.items() if value}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The imports are late, so that --help and refusals do not wait for MLflow or Optuna.
    with _ending_early("the command without --redo" if redo else "the command"):
        if chosen.space:
            from orchestrator.search.plan import plan_search

            search = plan_search(chosen, planned, overrides or (), trials)
            from orchestrator.search.run import run_search, show_search

            if dry_run or estimate:
                show_search(search, place, launch if estimate else None)
            elif not run_search(search, place, launch, given):
                raise typer.Exit(FAILED)
            return
        plan = planned(chosen)
        from orchestrator.dry_run import show_plan
        from orchestrator.tables_run import run_tables

        if dry_run or estimate:
            show_plan(plan, place, launch if estimate else None)
        elif not run_tables(plan, place, launch, given):
            raise typer.Exit(FAILED)


if __name__ == "__main__":
    run_command(sweep)
