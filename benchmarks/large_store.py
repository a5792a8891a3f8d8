"""`python -m benchmarks.large_store FOLDER`: time `report paper` on a store of 2,000 runs or more.

The scores are made up. The runs have the parameters, final metrics and tags of real ones.
"""

import math
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

from orchestrator.planning.plan import Plan, make_plan, trials_of
from orchestrator.planning.sweep_file import load_sweep
from orchestrator.tracking.mlflow_store import (
    EVALUATION_TAG,
    TRIAL_TAG,
    TRIALS,
    MlflowStore,
    long_tags,
)
from orchestrator.tracking.sweep_runs import record_manifest
from trainers.common.commands import run_command
from trainers.options import Role, show
from trainers.storage.identity import Evaluation
from trainers.storage.records import EvaluationRecord
from trainers.training.budgets import load_budget

SEEDS = 30
METRICS_AND_TAGS = 12


def _made_up(evaluation: Evaluation) -> EvaluationRecord:
    rng = np.random.default_rng(int(evaluation.id, 16))
    return EvaluationRecord(
        evaluation_id=evaluation.id,
        trial_id=evaluation.trial.id,
        options=evaluation.config.values(),
        best_step=1,
        val_accuracy=50.0,
        stage_seconds=[rng.uniform(1, 99) for _ in evaluation.trial.chain],
        test_seconds=rng.uniform(1, 9),
        hardware="none: made-up scores",
        queries_an_episode=80,
        correct=rng.binomial(80, rng.uniform(0.3, 0.9), 600).tolist(),
    )


def _fill(store: MlflowStore, plan: Plan) -> None:
    records: dict[str, list[RunTag]] = defaultdict(list)
    for each in plan.evaluations:
        records[each.trial.id] += long_tags(EVALUATION_TAG + each.id, _made_up(each).to_json())
    experiment, filler = store.experiment_id(TRIALS), range(METRICS_AND_TAGS)
    for trial in trials_of(plan.evaluations):
        run = store.client.create_run(experiment, tags={TRIAL_TAG: trial.id}).info.run_id
        data = Dataset(trial.config.dataset, trial.fingerprint, source_type="local", source="{}")
        store.client.log_inputs(run, [DatasetInput(data)])
        store.client.log_batch(
            run,
            [Metric(f"metric{n}", 1.0, 0, 0) for n in filler],
            [Param(key, show(value)) for key, value in trial.config.values(Role.TRAINING).items()],
            [*records[trial.id], *(RunTag(f"tag{n}", "filler") for n in filler)],
        )
    record_manifest(store, plan.manifest, {"budget": plan.budget})


def _count_wrong_cells(plan: Plan) -> tuple[int, int]:
    records, wrong, total = {each.id: _made_up(each) for each in plan.evaluations}, 0, 0
    for table in plan.manifest.tables:
        written = pd.read_csv(f"results/paper/{table.name}.csv").set_index(["row", "column"])
        for cell in table.cells:
            rows = pd.DataFrame(records[str(each)].row() for each in cell.evaluations)
            rows["agent_seconds"] = rows.train_seconds - rows.last_stage_seconds
            source, column = {
                "accuracy": ("accuracy", "accuracy"),
                "training": ("last_stage_seconds", "seconds"),
                "testing": ("test_seconds", "seconds"),
                "agent": ("agent_seconds", "seconds"),
            }[cell.measure]
            wrong += not math.isclose(written[column][cell.row, cell.column], rows[source].mean())
            total += 1
    return wrong, total


def main(folder: Path, repeats: int = 3) -> None:
    """FOLDER keeps the store, which takes minutes to make, for the next time."""
    checkout = Path(__file__).parents[1]
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    # Made-up scores must never reach a real store.
    os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///made-up.db"
    plan = make_plan(load_sweep("paper"), load_budget("demo"), Path(), seeds=SEEDS)
    if not (store := MlflowStore()).manifests():
        _fill(store, plan)
    times, command = [], [sys.executable, "-m", "orchestrator.report", "paper"]
    for _ in range(repeats):
        started = time.monotonic()
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        times.append(time.monotonic() - started)
    wrong, total = _count_wrong_cells(plan)
    print(
        f"{len(trials_of(plan.evaluations)):,} runs: median {statistics.median(times):.1f} s "
        f"({min(times):.1f} to {max(times):.1f}); {wrong} of {total} cells are wrong."
    )


if __name__ == "__main__":
    run_command(main)
