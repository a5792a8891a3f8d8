"""Names that a person can read, for trials and for their scores."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, get_args, get_origin

from orchestrator.manifest import TableManifest
from orchestrator.planning.plan import Plan
from orchestrator.tracking.mlflow_store import NAME_LENGTH
from orchestrator.tracking.table_tags import SEPARATOR
from trainers.options import Role, options_of, show
from trainers.storage.identity import Evaluation, Trial
from trainers.training.budgets import load_budget

NAME_TAG = "mlflow.runName"
# The name that a sweep last gave the run. One that has another was renamed by its user.
GIVEN_NAME_TAG = "given_name"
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


def _short_name(trial: Trial, budget: str) -> str:
    name = trial_name(trial, budget)
    for key, declared in options_of(type(trial.config)).items():
        if get_origin(declared.kind) is Literal and "yes" not in get_args(declared.kind):
            name = name.replace(f" {key}=", " ")
    return name


def run_name(trial: Trial, budget: str, label: str = "") -> str:
    """MLflow's list shows some 25 characters, so `label`, which sets it apart, comes first."""
    name = f"{_short_name(trial, budget)} {trial.id[:ID_SHOWN]}"
    return (f"{label}: {name}" if label else name)[:NAME_LENGTH]


def is_ours_to_rename(tags: Mapping[str, str], trial: Trial, budget: str) -> bool:
    if GIVEN_NAME_TAG in tags:
        return tags[GIVEN_NAME_TAG] == tags.get(NAME_TAG)
    released = trial_name(trial, budget), f"{trial.id[:ID_SHOWN]} {_short_name(trial, budget)}"
    return tags.get(NAME_TAG) in {each[:NAME_LENGTH] for each in released}


def _as_a_stage(stage: Trial, of: str) -> str:
    return f"Stage {len(stage.chain)} of {of}" if stage.chain[1:] else f"First stage of {of}"


def chain_labels(trial: Trial, label: str) -> dict[str, str]:
    return {each.id: _as_a_stage(each, label) for each in trial.chain[:-1]} | {trial.id: label}


def _labels_in(table: TableManifest, trials: Mapping[str, Trial]) -> dict[str, str]:
    """`trials` are by their evaluations' ids."""
    # By trial id: the row, column and seed of each place that it fills, or is an earlier stage of.
    fills, leads_to, stages = defaultdict(list), defaultdict(list), {}
    # With those that --only left out, so that a name does not depend on it.
    every: list[set[str]] = [set(), set(), set()]
    for cell in table.cells:
        for index, key in enumerate(cell.evaluations):
            place = cell.row, cell.column, f"seed {cell.seed_options(index)['seed']}"
            for axis, word in zip(every, place, strict=True):
                axis.add(word)
            if trial := trials.get(key or ""):
                fills[trial.id].append(place)
                for stage in trial.chain[:-1]:
                    leads_to[stage.id].append(place)
                    stages[stage.id] = stage

    def words(places: list[tuple[str, str, str]]) -> str:
        """Without what the whole table has in common."""
        own = [dict.fromkeys(axis) for axis in zip(*places, strict=True)]
        apart = [x for x, whole in zip(own, every, strict=True) if x.keys() != whole] or own[:1]
        return ", ".join(SEPARATOR.join(each) for each in apart) or table.name

    labels = {key: _as_a_stage(stages[key], words(places)) for key, places in leads_to.items()}
    for key, places in fills.items():
        labels[key] = words(places) + ", and a first stage" * (key in stages)
    return labels


def labels_by_trial(plan: Plan) -> dict[str, str]:
    """What sets each apart, in the first table that uses it."""
    trials = {each.id: each.trial for each in plan.evaluations}
    tables = (_labels_in(table, trials) for table in reversed(plan.manifest.tables))
    return {key: label for labels in tables for key, label in labels.items()}


def metric_suffix(evaluation: Evaluation) -> str:
    """Such as ".test_queries-8": the scoring options that are not at their defaults."""
    words = "".join(f".{name}-{show(value)}" for name, value in evaluation.scoring.items())
    # A test_dataset may be a path, and MLflow takes few characters in a name.
    return words if re.fullmatch(r"[\w. :-]{0,200}", words) else f".{evaluation.id}"
