"""One trial from its options to its test, without Ray or MLflow."""

import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from trainers import plugins
from trainers.common.files import require_locks, require_writable
from trainers.common.words import say
from trainers.data import datasets
from trainers.data.decoded import decoded
from trainers.data.preprocessing import Preprocessing
from trainers.device.survey import EMULATED
from trainers.methods import require_read
from trainers.options import Value, show
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import EvaluationRecord, Point
from trainers.storage.trial_folders import DEFAULT_FOLDER, Storage, note_uses
from trainers.training.budgets import load_budget

if TYPE_CHECKING:
    from trainers.training.trainer import Trainer


def _say_point(trial: Trial, point: Point) -> None:
    line = f"{trial.config.method} {point['step']:.0f}/{trial.config.steps}"
    if "loss" in point:
        line += f"  loss {point['loss']:.3f}"
    if "val_accuracy" in point:
        line += f"  validation {point['val_accuracy']:.1f}%"
    say(line)


def _apart(trainer: "Trainer", evaluation: Evaluation) -> EvaluationRecord:
    """Afresh, in a folder that is then removed. The trainer's own storage is only read."""
    config = evaluation.config
    with tempfile.TemporaryDirectory(prefix="fewshot-debug-") as folder:
        scratch = Storage(Path(folder))
        for stage in takewhile(trainer.storage.training, evaluation.trial.chain[:-1]):
            say(f"Taking the finished stage {stage.config.method} from {trainer.storage.root}.")
            scratch.take(stage, trainer.storage)
        say(f"Debugging {config.method} on {config.dataset}. Nothing will be kept.")
        trainer = replace(trainer, storage=scratch, alone=nullcontext, debugging=True)
        return trainer.evaluate(evaluation)


def train_trial(
    options: Mapping[str, Value] | None = None,
    *,
    data: str | Path | None = None,
    budget: str | None = None,
    out: str | Path = DEFAULT_FOLDER,
    download: bool = True,
    debug: bool = False,
) -> dict[str, Value]:
    """Trains and tests one trial, unless `out` already holds it.

    Returns its row of `evaluations.parquet`, with the saved model's path under "model".
    With `debug` it trains in any case, and saves nothing.
    """
    given = {key: show(value) for key, value in (options or {}).items()}
    chosen = load_budget(budget, has_data=data is not None or datasets.names_own([given]))
    config = chosen.resolve(given)
    for name in given:
        require_read(name, [config])
    chosen.require_recipes_read([(given, [config])])
    if not debug:
        require_writable(Path(out), "Choose another with --out.")
        require_locks(Path(out), "Choose another with --out.")
    folder = Path(data or datasets.DEFAULT_FOLDER).absolute()
    catalogs = datasets.open_datasets(config.every_dataset, folder, download, apart=False)
    for catalog in catalogs.values():
        for notice in catalog.review(config.splits_by_class):
            say(notice)
    datasets.check_data(catalogs, config, may_be_pretrained=debug)
    for catalog in catalogs.values():
        for notice in decoded(catalog, Preprocessing.for_trial(config)).review():
            say(notice)
    storage = Storage(Path(out).absolute())
    plugins.keep_ids_if(lambda: bool(storage.training(Evaluation.on(config, catalogs).trial)))
    evaluation = Evaluation.on(config, catalogs)

    # Late, so that refusals do not wait for torch.
    from trainers.device.detection import choose_device, fast_at_bfloat16
    from trainers.training.trainer import Trainer

    device, tested_on = choose_device(config.device), catalogs[config.tested_dataset]
    trainer = Trainer(catalogs[config.dataset], storage, device, _say_point, test_catalog=tested_on)
    if config.in_bfloat16 and trainer.device.type not in fast_at_bfloat16():
        say(EMULATED)
    if debug:
        return _apart(trainer, evaluation).row() | {"budget": chosen.name}
    work = "Already trained:" if storage.training(evaluation.trial) else "Training"
    say(f"{work} {config.method} on {config.dataset}, {chosen.name} budget.")
    note_uses(storage, evaluation.trial.chain)
    row = replace(trainer, commit=plugins.users_commit()).evaluate(evaluation).row()
    return row | {"budget": chosen.name, "model": str(storage.model(evaluation.trial))}
