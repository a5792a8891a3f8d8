"""The one training loop: steps, validation, the best weights so far, and checkpoints."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.errors import Diverged, Paused
from trainers.methods.base import Episode, Learner
from trainers.models import naming_the_damage
from trainers.storage.disk import DISK, Files
from trainers.storage.records import Point
from trainers.training.checkpoints import Checkpoints, load_own_weights, own_weights
from trainers.training.optimiser import optimiser_for, rate_at, set_rate

CHECKPOINT_SECONDS = 60
# A curve has about this many points, unless they would lie over MAX_STEPS_A_POINT apart.
POINTS = 25
MAX_STEPS_A_POINT = 50


@dataclass
class State:
    step: int = 0
    best_step: int = 0
    best_accuracy: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    history: list[Point] = field(default_factory=list)
    seconds: float = 0.0
    resumed: bool = False


def _means(terms: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.stack([each[name] for each in terms]).mean() for name in terms[0]}


class Loop:
    def __init__(
        self, learner: Learner[Any], loader: Loader, checkpoint: Path, files: Files = DISK
    ) -> None:
        self.learner = learner
        self.loader = loader
        self.checkpoint = checkpoint
        self.config = learner.config
        self.checkpoints = Checkpoints(checkpoint, files, learner)
        self.state = State()

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        return optimiser_for(self.learner, self.loader.device)

    def run(self, validate: Callable[[], float], report: Callable[[Point], None]) -> State:
        """Trains to the end, and leaves the learner with the weights that validated best."""
        if not self.config.steps:
            return self._validate_as_built(validate, report)
        self._resume()
        state, last = self.state, self.config.steps
        steps_a_point = min(MAX_STEPS_A_POINT, math.ceil(last / POINTS))
        saved_at = time.monotonic()
        self.learner.train()
        while state.step < last:
            started = time.monotonic()
            every = (steps_a_point, self.config.steps_a_validation)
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

    def step(self) -> dict[str, Tensor]:
        """One update, or in classification one epoch."""
        config = self.config
        set_rate(self.optimiser, config, self.state.step)
        if config.classifies:
            rng = self._begin_step()
            batches = (self.loader.batch("base", rows) for rows in self.loader.epoch(rng))
            return _means([self.update([self._episode(views, rng)], 1) for views in batches])
        count = min(config.episodes_an_update, config.steps - self.state.step)
        rngs = (self._begin_step() for _ in range(count))
        return self.update((self._episode(self.loader.sample("base", r), r) for r in rngs), count)

    def _begin_step(self) -> np.random.Generator:
        # All chance flows from the seed and the step, so a checkpoint needs no random state.
        rng = np.random.default_rng([self.config.seed, self.state.step])
        torch.manual_seed(int(rng.integers(2**63)))
        self.state.step += 1
        return rng

    def _episode(self, views: Views, rng: np.random.Generator) -> Episode:
        return Episode(views, lambda: self.loader.sample("validation", rng))

    def update(self, episodes: Iterable[Episode], count: int) -> dict[str, Tensor]:
        """Follows the mean gradient of `count` episodes, holding one in memory at a time."""
        self.optimiser.zero_grad()
        logged = []
        for episode in episodes:
            terms = self.learner.losses(episode)
            (terms["loss"] / count).backward()
            logged.append({name: value.detach() for name, value in terms.items()})
        self.optimiser.step()
        return _means(logged)

    def _train_until(self, stop: int) -> Point:
        """Ends at the first whole update from `stop` on."""
        steps = []
        while self.state.step < stop:
            steps.append(self.step())
        point = {name: value.item() for name, value in _means(steps).items()}
        if not math.isfinite(point["loss"]):
            when = f"{'epoch' if self.config.classifies else 'episode'} {self.state.step}"
            raise Diverged(f"the loss was {point['loss']} by {when}; try a lower lr")
        rate = rate_at(self.config.for_the_loop(), self.state.step - 1)
        return {"step": self.state.step, **point, "learning_rate": rate}

    def _keep_if_best(self, accuracy: float) -> None:
        state = self.state
        if accuracy > state.best_accuracy:
            state.best_step, state.best_accuracy = state.step, accuracy
            state.best_weights = own_weights(self.learner)

    def _save(self) -> None:
        if self.config.timed == "yes":
            return  # Its time counts only if it ran in one go.
        parts = {"weights": own_weights(self.learner), "optimiser": self.optimiser.state_dict()}
        self.checkpoints.save(parts | {"state": vars(self.state)})

    def _resume(self) -> None:
        if content := self.checkpoints.newest():
            with naming_the_damage(self.checkpoints.newest_name):
                load_own_weights(self.learner, content["weights"])
                self.optimiser.load_state_dict(content["optimiser"])
                self.state = State(**content["state"] | {"resumed": True})
