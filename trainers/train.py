"""`python -m trainers.train`: one trial, without Ray or MLflow."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from trainers import plugins, storage
from trainers.budgets import load_budget
from trainers.cli import FAILED, BudgetFlag, DataFlag, DownloadFlag, PluginFlag, run_command
from trainers.data import datasets
from trainers.errors import Diverged, OutOfMemory, StorageFault
from trainers.files import require_writable
from trainers.identity import Evaluation, Trial
from trainers.machine import EMULATED
from trainers.options import split_pairs
from trainers.records import Point


def _print_point(trial: Trial, point: Point) -> None:
    line = f"{trial.config.method} {point['step']:.0f}/{trial.config.steps}"
    line += f"  loss {point['loss']:.3f}"
    if "val_accuracy" in point:
        line += f"  validation {point['val_accuracy']:.1f}%"
    print(line, file=sys.stderr)


def train(
    options: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    data: DataFlag = None,
    budget: BudgetFlag = None,
    out: Annotated[
        Path,
        typer.Option(envvar="FEWSHOT_OUT", metavar="DIR", help="Where models and checkpoints go."),
    ] = storage.DEFAULT_FOLDER,
    download: DownloadFlag = True,
    plugin: PluginFlag = None,
) -> None:
    """Train and test one trial, and print the result as a line of JSON.

    Example: python -m trainers.train method=fewxat shots=1
    """
    for entry in plugin or ():
        plugins.load(entry)
    given = split_pairs(options or [])
    chosen = load_budget(budget, has_data=data is not None or datasets.names_own([given]))
    config = chosen.resolve(given)
    require_writable(out, "Choose another with --out.")
    folder = (data or datasets.DEFAULT_FOLDER).absolute()
    (catalog,) = datasets.open_datasets([config.dataset], folder, download).values()
    for notice in catalog.review():
        print(notice, file=sys.stderr)
    datasets.check_fit(catalog, config)
    evaluation = Evaluation(config, catalog.fingerprint)

    # Late, so that --help and refusals do not wait for torch.
    from trainers import hardware
    from trainers.trial import Trainer

    hardware.keep_freed_memory()
    store = storage.Storage(out.absolute())
    trainer = Trainer(catalog, store, hardware.choose_device(config.device), _print_point)
    if config.in_bfloat16 and trainer.device.type not in hardware.fast_at_bfloat16():
        print(EMULATED, file=sys.stderr)
    work = "Already trained:" if store.training(evaluation.trial) else "Training"
    print(f"{work} {config.method} on {config.dataset}, {chosen.name} budget.", file=sys.stderr)
    try:
        record = trainer.evaluate(evaluation)
    except (Diverged, OutOfMemory, StorageFault) as error:
        outcome = "diverged" if isinstance(error, Diverged) else "failed"
        print(f"The trial {outcome}: {error}.", file=sys.stderr)
        raise typer.Exit(FAILED) from error
    model = store.model(evaluation.trial)
    print(json.dumps(record.row() | {"budget": chosen.name, "model": str(model)}))


if __name__ == "__main__":
    run_command(train)
