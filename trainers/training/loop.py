"""The one training loop: steps, validation, the best weights so far, and checkpoints.

A step is what a stage's length and its curve count: an episode or a batch, or in classification an
epoch. An update changes the weights once.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.loader import Loader
from trainers.device.graphs import RECORDERS
from trainers.errors import Diverged, Paused
from trainers.methods import build_learner
from trainers.methods.base import Learner
from trainers.models import naming_the_damage, place
from trainers.storage.disk import DISK, Files
from trainers.storage.records import Point
from trainers.training.checkpoints import Checkpoints, load_own_weights, own_weights
from trainers.training.optimiser import load_state, rate_at, saved_state
from trainers.training.step_mode import EAGER, REPLAYED, why_not_replayed
from trainers.training.updater import Draw, Update, Updater, means

CHECKPOINT_SECONDS = 60
# A curve has about this many points, unless they would lie over MAX_LOG_EVERY apart.
POINTS = 25
MAX_LOG_EVERY = 50


@dataclass
class State:
    step: int = 0
    best_step: int = 0
    best_accuracy: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    history: list[Point] = field(default_factory=list)
    seconds: float = 0.0
    resumed: bool = False


class Loop:
    def __init__(
        self,
        learner: Learner[Any],
        loader: Loader,
        checkpoint: Path,
        files: Files = DISK,
        eager: bool = False,
    ) -> None:
        """With `eager`, every step runs the method's Python, as a debugger needs."""
        self.learner = learner
        self.loader = loader
        self.checkpoint = checkpoint
        self.config = learner.config
        self.checkpoints = Checkpoints(checkpoint, files, learner)
        self.state = State()
        self.eager = eager
        self.step_mode = EAGER

    @classmethod
    def untrained(cls, config: Config, catalog: Catalog, device: torch.device) -> Self:
        """For a few updates that are timed or checked, and never saved."""
        torch.manual_seed(config.seed)
        learner = build_learner(config, len(catalog.part_names), catalog.training_classes(config))
        loop = cls(place(learner, device).train(), Loader(catalog, config, device), Path())
        if stage := config.teacher_stage():
            loop.learn_from(build_learner(stage, learner.part_count, learner.class_names))
        return loop

    def learn_from(self, teacher: Learner[Any]) -> None:
        """It stays in training mode, as its statistics are then those of the augmented batch."""
        self.updater.teacher = place(teacher, self.loader.device).train()

    @cached_property
    def updater(self) -> Updater:
        return Updater(self.learner, self.loader)

    @property
    def optimiser(self) -> torch.optim.Optimizer:
        return self.updater.optimiser

    @property
    def nondeterministic(self) -> str:
        """An operation of its updates that has no deterministic kernel on this GPU, if any."""
        return self.updater.nondeterministic if self.config.steps else ""

    def choose_step_mode(self, may_rehearse: bool = True) -> None:
        """Before the first update."""
        if self.eager or self.loader.device.type not in RECORDERS:
            return
        why_not = why_not_replayed(self.learner, self.loader, may_rehearse)
        self.step_mode = f"{EAGER}: {why_not}" if why_not else REPLAYED
        if not why_not:
            self.updater.replay()

    def run(self, validate: Callable[[], float], report: Callable[[Point], None]) -> State:
        """Trains to the end, and leaves the learner with the weights that validated best."""
        if not self.config.steps:
            return self._validate_as_built(validate, report)
        self._resume()
        self.choose_step_mode()
        state, last = self.state, self.config.steps
        log_every = min(MAX_LOG_EVERY, math.ceil(last / POINTS))
        saved_at = time.monotonic()
        self.learner.train()
        while state.step < last:
            started = time.monotonic()
            every = (log_every, self.config.steps_a_validation)
            next_point, next_validation = ((state.step // count + 1) * count for count in every)
            point = self._train_until(min(last, next_point, next_validation))
            validating = state.step >= min(last, next_validation)
            if validating:
                point["val_accuracy"] = validate()
                self._keep_if_best(point["val_accuracy"])
            state.history.append(point)
            state.seconds += time.monotonic() - started
            due = validating or time.monotonic() - saved_at > CHECKPOINT_SECONDS
            if due:
                self._save()
                saved_at = time.monotonic()
            try:
                report(point)
            except Paused:
                if not due:
                    self._save()
                raise
        load_own_weights(self.learner, state.best_weights)
        return state

    def _validate_as_built(
        self, validate: Callable[[], float], report: Callable[[Point], None]
    ) -> State:
        started = time.monotonic()
        point = {"step": 0, "val_accuracy": validate()}
        seconds = time.monotonic() - started
        report(point)
        return State(best_accuracy=point["val_accuracy"], history=[point], seconds=seconds)

    def advance(self) -> dict[str, Tensor]:
        """To the next step at which a checkpoint could be saved."""
        return means([self.update(each) for each in self.draw_updates()])

    def draw_updates(self) -> list[Update]:
        """The host's part: the next update, or in classification those of the next epoch."""
        config, rate = self.config, rate_at(self.config, self.state.step)
        if config.classifies:
            seed, rng = self._begin_step()
            # One seed serves the whole epoch.
            batches = zip_longest(self.loader.epoch(rng), [seed])
            return [Update([Draw(rows, seed, rng)], rate) for rows, seed in batches]
        # A stage's last update may be short. A probe goes on past it.
        left = config.steps - self.state.step
        count = left if 0 < left < config.episodes_an_update else config.episodes_an_update
        begun = [self._begin_step() for _ in range(count)]
        return [Update([Draw(self.loader.draw("base", r), seed, r) for seed, r in begun], rate)]

    def _begin_step(self) -> tuple[int, np.random.Generator]:
        # All chance flows from the seed and the step, so a checkpoint needs no random state.
        rng = np.random.default_rng([self.config.seed, self.state.step])
        self.state.step += 1
        return int(rng.integers(2**63)), rng

    def update(self, update: Update) -> dict[str, Tensor]:
        return self.updater.update(update)

    def _train_until(self, stop: int) -> Point:
        """Ends at the first whole update from `stop` on."""
        steps = []
        while self.state.step < stop:
            steps.append(self.advance())
        point = {name: value.item() for name, value in means(steps).items()}
        if not math.isfinite(point["loss"]):
            when = f"{'epoch' if self.config.classifies else 'episode'} {self.state.step}"
            raise Diverged(f"the loss was {point['loss']} by {when}; try a lower lr")
        rate = rate_at(self.config, self.state.step - 1)
        return {"step": self.state.step, **point, "learning_rate": rate}

    def _keep_if_best(self, accuracy: float) -> None:
        state = self.state
        if accuracy > state.best_accuracy:
            state.best_step, state.best_accuracy = state.step, accuracy
            state.best_weights = own_weights(self.learner)

    def _save(self) -> None:
        if self.config.timed == "yes":
            return  # Its time counts only if it ran in one go.
        parts = {"weights": own_weights(self.learner), "optimiser": saved_state(self.optimiser)}
        self.checkpoints.save(parts | {"state": vars(self.state)})

    def _resume(self) -> None:
        if content := self.checkpoints.newest():
            with naming_the_damage(self.checkpoints.newest_name):
                load_own_weights(self.learner, content["weights"])
                load_state(self.optimiser, content["optimiser"])
                self.state = State(**content["state"] | {"resumed": True})
