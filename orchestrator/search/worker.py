"""What a search's Tune trial runs: training and validation, and never the test."""

import time
from dataclasses import replace
from typing import Any

from orchestrator.runners.jobs import Event, Job
from orchestrator.runners.tune_worker import await_the_stop, send
from orchestrator.runners.worker import failure, mind_the_deadline, trial_trainer
from trainers.errors import Paused
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import Point

# Percent of the training, with an equal share for each stage; and the validation accuracy there.
PROGRESS, STANDING = "progress", "standing"
OBJECTIVE = "objective"
# The seconds that the event's stage has trained for.
TRAINED_FOR = "trained_for"
# The seconds of a further validation, under scoring options of its own.
VALIDATED_FOR = "validated_for"


def _train_and_validate(evaluation: Evaluation, job: Job) -> None:
    stages = [trial.id for trial in evaluation.trial.chain]

    def standing(trial: Trial, step: float, accuracy: float) -> dict[str, float]:
        of_the_stage = step / trial.config.steps if trial.config.steps else 1
        share = (stages.index(trial.id) + of_the_stage) / len(stages)
        # Never 100, which the plots keep for a trial's final score.
        return {PROGRESS: min(99, round(100 * share)), STANDING: accuracy} if share < 1 else {}

    def report(trial: Trial, point: Point) -> None:
        # A stage's last point waits until its model is saved, so that stopping there loses none.
        midway = "val_accuracy" in point and point["step"] < trial.config.steps
        ranked = standing(trial, point["step"], point["val_accuracy"]) if midway else {}
        send(Event(trial.id, point), **ranked, **{TRAINED_FOR: point["train_seconds"]})
        mind_the_deadline(job)

    trainer = replace(trial_trainer(evaluation, job, send), report=report)
    for trial in evaluation.trial.chain:
        record = trainer.train(trial)
        ranked = standing(trial, trial.config.steps, record.val_accuracy)
        send(Event(trial.id), **ranked, **{TRAINED_FOR: record.seconds})
    started = time.monotonic()
    result = {OBJECTIVE: trainer.validate(evaluation)}
    if not evaluation.validates_as_trained:
        result[VALIDATED_FOR] = time.monotonic() - started
    send(Event(evaluation.trial.id), **result)


def run_candidate(config: dict[str, Any]) -> None:
    job: Job = config["job"]
    (evaluation,) = job.evaluations
    try:
        _train_and_validate(evaluation, job)
    except Paused:
        await_the_stop(job)
    except Exception as error:
        send(
            failure(
                (job.storage.first_untrained(evaluation.trial) or evaluation.trial).id, error, job
            )
        )
