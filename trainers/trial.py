"""Training a trial and scoring an evaluation, each only if the storage does not hold it yet."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

import trainers
from trainers import hardware
from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.episodes import fixed_episodes
from trainers.data.loader import Loader
from trainers.evaluation import accuracy, count_correct
from trainers.identity import Evaluation, Trial
from trainers.loop import Loop
from trainers.methods import build_learner
from trainers.models import load_model, place, save_model
from trainers.records import EvaluationRecord, Point, TrainingRecord
from trainers.storage import Storage


@dataclass(frozen=True)
class Trainer:
    catalog: Catalog
    storage: Storage
    device: torch.device
    report: Callable[[Trial, Point], None] = lambda trial, point: None

    def train(self, trial: Trial) -> TrainingRecord:
        if record := self.storage.training(trial):
            return record
        if trial.parent:
            self.train(trial.parent)
        with self.storage.lock(trial):
            # Whoever held the lock may have finished it.
            return self.storage.training(trial) or self._train(trial)

    def _validation_episodes(self, config: Config) -> NDArray[np.int64]:
        images = config.shots + config.queries
        return fixed_episodes(self.catalog, "validation", config.val_episodes, config.ways, images)

    def _train(self, trial: Trial) -> TrainingRecord:
        config, catalog = trial.config, self.catalog
        torch.manual_seed(config.seed)
        learner = build_learner(config, len(catalog.part_names))
        if trial.parent:
            learner.inherit(load_model(self.storage.model(trial.parent)))
        loader = Loader(catalog, config, self.device)
        episodes = self._validation_episodes(config)
        state = Loop(place(learner, self.device), loader, self.storage.checkpoint(trial)).run(
            validate=lambda: accuracy(learner, loader, episodes, config.shots),
            report=lambda point: self.report(trial, point),
        )
        save_model(self.storage.model(trial), learner, catalog.part_names)
        record = TrainingRecord(
            trial_id=trial.id,
            best_step=state.best_step,
            val_accuracy=state.best_accuracy,
            seconds=state.seconds,
            resumed=state.resumed,
            hardware=hardware.describe(self.device),
            versions={
                "code": trainers.__version__,
                "torch": str(torch.__version__),
                "python": platform.python_version(),
            },
            history=state.history,
        )
        self.storage.finish_training(trial, record)
        return record

    def evaluate(self, evaluation: Evaluation) -> EvaluationRecord:
        """The only place where novel classes are read."""
        stages = [self.train(trial) for trial in evaluation.trial.chain]
        if record := self.storage.evaluation(evaluation):
            return record
        config = evaluation.config
        learner = place(load_model(self.storage.model(evaluation.trial), config), self.device)
        loader = Loader(self.catalog, config, self.device)
        val_accuracy = stages[-1].val_accuracy
        if config != evaluation.trial.config:
            # Training validated with the default scoring, not this one.
            val_accuracy = accuracy(
                learner, loader, self._validation_episodes(config), config.shots
            )
        started = time.monotonic()
        images = config.shots + config.test_queries
        episodes = fixed_episodes(self.catalog, "novel", config.test_episodes, config.ways, images)
        correct = count_correct(learner, loader, episodes, config.shots)
        record = EvaluationRecord(
            evaluation_id=evaluation.id,
            trial_id=evaluation.trial.id,
            options=config.values() | {"device": self.device.type},
            best_step=stages[-1].best_step,
            val_accuracy=val_accuracy,
            stage_seconds=[stage.seconds for stage in stages],
            test_seconds=time.monotonic() - started,
            hardware=stages[-1].hardware,
            queries_an_episode=config.ways * config.test_queries,
            correct=correct,
        )
        self.storage.finish_evaluation(evaluation, record)
        return record
