"""`python -m orchestrator.sweep`: plan, run what is missing, print and write the tables."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

import orchestrator
from orchestrator.compute.deadlines import WAIT_MINUTES
from orchestrator.flags import OnlyFlag, SeedsFlag, SetFlag, StorageFlag, SweepArgument, read_seeds
from orchestrator.planning.limits import AUTO_SEEDS, MAX_TRIALS
from orchestrator.stopping import NoWinner, Stopped
from trainers.common.commands import (
    FAILED,
    INTERRUPTED,
    BudgetFlag,
    DataFlag,
    DownloadFlag,
    run_command,
)
from trainers.common.words import say
from trainers.errors import Refusal
from trainers.options import split_pairs
from trainers.storage.trial_folders import DEFAULT_FOLDER

if TYPE_CHECKING:
    from orchestrator import Results


@contextmanager
def _ending_early(how: str) -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        say(f"Interrupted. Repeat {how} to go on from the checkpoints.")
        raise typer.Exit(INTERRUPTED) from None
    except Stopped as stopped:
        if stopped.results:
            stopped.results.print()
            say(f"\nThe tables so far are in {stopped.results.page.parent}.")
        say(f"Stopped: {stopped}. Repeat {how} to go on from the checkpoints.")
        raise typer.Exit(stopped.status) from None
    except NoWinner as why:
        say(str(why))
        raise typer.Exit(FAILED) from None
    finally:
        signal.signal(signal.SIGTERM, previous)


def _show(results: "Results") -> None:
    results.print()
    page = results.page
    say(f"\nThe tables are in {page.parent}: open {page.name} there.")
    if results.runs_address:
        say(f"The runs are at {results.runs_address} (`python -m orchestrator.ui` serves them).")
    for line in results.best_models:
        say(line)
    for trial, reason in results.failures.items():
        say(f"Failed: {trial}: {reason}")
    if missing := len(results.missing):
        say(f"{missing} of {missing + len(results.evaluations)} evaluations are missing.")
    if results.missing or results.failures:
        raise typer.Exit(FAILED)


def sweep(
    name: SweepArgument = None,
    data: DataFlag = None,
    budget: BudgetFlag = None,
    overrides: SetFlag = None,
    only: OnlyFlag = None,
    redo: Annotated[
        list[str] | None,
        # No variable sets it, so that nothing is ever replaced unasked.
        typer.Option(metavar="KEY=A,B", help="Train these again. Repeatable."),
    ] = None,
    seeds: SeedsFlag = None,
    max_seeds: Annotated[
        int | None,
        typer.Option(
            envvar="FEWSHOT_MAX_SEEDS",
            metavar="N",
            help="The cap of auto.",
            show_default=str(AUTO_SEEDS),
        ),
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            envvar="FEWSHOT_TRIALS",
            metavar="N",
            min=1,
            max=MAX_TRIALS,
            help="Trials in each search, those of earlier commands included.",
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
            show_default="by each trial's memory",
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
    slurm: Annotated[
        list[str] | None,
        typer.Option(
            envvar="FEWSHOT_SLURM",
            metavar="KEY=VALUE",
            help="Submit the trials as Slurm jobs, with this option of sbatch. Repeatable.",
        ),
    ] = None,
    storage: StorageFlag = str(DEFAULT_FOLDER),
    max_hours: Annotated[
        float | None,
        typer.Option(
            envvar="FEWSHOT_MAX_HOURS", metavar="H", min=0, help="Then checkpoint and stop."
        ),
    ] = None,
    max_dollars: Annotated[
        float | None,
        typer.Option(
            envvar="FEWSHOT_MAX_DOLLARS",
            metavar="D",
            min=0,
            help="Stop once a cluster's nodes have cost this much.",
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

    Exit status: 0 done, 1 something failed, 2 refused, 130 interrupted, or out of time or money.
    """
    if list_sweeps:
        for each, title in orchestrator.list_sweeps().items():
            print(f"{each:22}{title}")
        return
    if name is None:
        raise Refusal("Name a sweep, such as ablations, or a YAML file. --list shows the sweeps.")
    limits, sbatch = (max_hours, wait_minutes, max_dollars), split_pairs(slurm) if slurm else None
    resources = orchestrator.Resources(
        storage, address, cpus_per_trial, gpus_per_trial, *limits, sbatch
    )
    with _ending_early("the command without --redo" if redo else "the command"):
        plan = orchestrator.plan_sweep(
            name,
            data=data,
            budget=budget,
            overrides=split_pairs(overrides or ()),
            only=split_pairs(only or ()),
            redo=split_pairs(redo or ()),
            seeds=read_seeds(seeds),
            max_seeds=max_seeds,
            trials=trials,
            download=download and not (dry_run or estimate),
        )
        if dry_run or estimate:
            orchestrator.preview_sweep(plan, resources, estimate=estimate).print()
        else:
            _show(orchestrator.run_sweep(plan, resources))


if __name__ == "__main__":
    run_command(sweep)
