"""`python -m trainers.train`: one trial, without Ray or MLflow."""

import json
from pathlib import Path
from typing import Annotated

import typer

from trainers import plugins
from trainers.common.commands import (
    FAILED,
    BudgetFlag,
    DataFlag,
    DownloadFlag,
    PluginFlag,
    run_command,
)
from trainers.common.words import say
from trainers.device.malloc import keep_freed_memory
from trainers.errors import Diverged, TrialFailed
from trainers.options import split_pairs
from trainers.storage import trial_folders
from trainers.training.one_trial import train_trial


def train(
    options: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    data: DataFlag = None,
    budget: BudgetFlag = None,
    out: Annotated[
        Path,
        typer.Option(envvar="FEWSHOT_OUT", metavar="DIR", help="Where models and checkpoints go."),
    ] = trial_folders.DEFAULT_FOLDER,
    download: DownloadFlag = True,
    plugin: PluginFlag = None,
    debug: Annotated[
        bool, typer.Option("--debug", help="Train afresh even if it is done, and keep nothing.")
    ] = False,
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10_000, help="CPU threads.", show_default="PyTorch's"),
    ] = None,
) -> None:
    """Train and test one trial, and print the result as a line of JSON.

    Example: python -m trainers.train shots=1 lr=3e-3
    """
    for entry in plugin or ():
        plugins.load(entry)
    keep_freed_memory()
    given = split_pairs(options or [])
    if threads:
        import torch

        torch.set_num_threads(threads)
    try:
        row = train_trial(given, data=data, budget=budget, out=out, download=download, debug=debug)
    except TrialFailed as error:
        say(f"The trial {'diverged' if isinstance(error, Diverged) else 'failed'}: {error}.")
        raise typer.Exit(FAILED) from error
    print(json.dumps(row))


if __name__ == "__main__":
    run_command(train)
