"""Names that a person can read, for trials and for their scores."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from trainers.options import Role, options_of, show
from trainers.storage.identity import Evaluation, Trial
from trainers.training.budgets import load_budget

ID_SHOWN = 4
ALWAYS_NAMED = ("method", "dataset", "backbone", "shots")


def trial_name(trial: Trial, budget: str) -> str:
    """Such as "METHOD lr=0.01 5-shot cub conv4 (quick)".

    What differs from the budget's defaults comes early, because MLflow's list cuts names short.
    """
    config = trial.config
    values = config.values(Role.TRAINING)
    usual = load_budget(budget).resolve({key: values[key] for key in ALWAYS_NAMED}).values()
    values |= {"init": Path(init).name} if (init := config.init) else {}
    # Backwards, since a method's own options are declared last and tell the most.
    unusual = [
        f"{key}={show(values[key])}" for key in reversed(values) if values[key] != usual[key]
    ]
    shots = [] if config.classifies else [f"{config.shots}-shot"]
    words = [config.method, *unusual, *shots, config.dataset, config.backbone]
    return f"{' '.join(words)} ({budget})"


def run_name(trial: Trial, budget: str) -> str:
    """MLflow's list shows some 25 characters, so it starts with the id, and is kept short."""
    name = trial_name(trial, budget)
    for key, declared in options_of(type(trial.config)).items():
        if get_origin(declared.kind) is Literal and "yes" not in get_args(declared.kind):
            name = name.replace(f" {key}=", " ")
    return f"{trial.id[:ID_SHOWN]} {name}"


def metric_suffix(evaluation: Evaluation) -> str:
    """Such as ".test_queries-8": the scoring options that are not at their defaults."""
    words = "".join(f".{name}-{show(value)}" for name, value in evaluation.scoring.items())
    # A test_dataset may be a path, and MLflow takes few characters in a name.
    return words if re.fullmatch(r"[\w. :-]{0,200}", words) else f".{evaluation.id}"
