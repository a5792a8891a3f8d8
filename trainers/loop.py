"""The one training loop: steps, validation, the best weights so far, and checkpoints."""

import logging
import math
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.data.loader import Loader
from trainers.errors import Diverged
from trainers.files import atomic
from trainers.methods.base import Episode, Learner
from trainers.models import weights_of
from trainers.records import Point, check_format

CHECKPOINT_FORMAT = 1
CHECKPOINT_SECONDS = 60
# A curve has about this many points, unless they would lie over MAX_STEPS_A_POINT apart.
POINTS = 25
MAX_STEPS_A_POINT = 50

log = logging.getLogger(__name__)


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
    def __init__(self, learner: Learner[Any], loader: Loader, checkpoint: Path) -> None:
        self.learner = learner
        self.loader = loader
        self.checkpoint = checkpoint
        self.config = learner.config
        trainable = [weight for weight in learner.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.Adam(trainable, self.config.lr)
        self.state = State()

    def run(self, validate: Callable[[], float], report: Callable[[Point], None]) -> State:
        """Trains to the end, and leaves the learner with the weights that validated best."""
        self._resume()
        state, last = self.state, self.config.steps
        steps_a_point = min(MAX_STEPS_A_POINT, math.ceil(last / POINTS))
        saved_at = time.monotonic()
        self.learner.train()
        while state.step < last:
            started = time.monotonic()
            every = (steps_a_point, self.config.val_every)
            stop = min(last, *((state.step // count + 1) * count for count in every))
            point = self._train_until(stop)
            validating = stop == last or stop % self.config.val_every == 0
            if validating:
                point["val_accuracy"] = validate()
                self._keep_if_best(point["val_accuracy"])
            state.history.append(point)
            state.seconds += time.monotonic() - started
            if validating or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                self._save()
                saved_at = time.monotonic()
            report(point)
        self.learner.load_state_dict(state.best_weights)
        return state

    def step(self) -> dict[str, Tensor]:
        # All chance flows from the seed and the step, so a checkpoint needs no random state.
        rng = np.random.default_rng([self.config.seed, self.state.step])
        torch.manual_seed(int(rng.integers(2**63)))
        views = self.loader.episode("base", rng)
        terms = self.learner.losses(Episode(views, lambda: self.loader.episode("validation", rng)))
        self.optimiser.zero_grad()
        terms["loss"].backward()
        self.optimiser.step()
        self.state.step += 1
        return {name: value.detach() for name, value in terms.items()}

    def _train_until(self, stop: int) -> Point:
        steps = [self.step() for _ in range(self.state.step, stop)]
        point = {name: torch.stack([s[name] for s in steps]).mean().item() for name in steps[0]}
        if not math.isfinite(point["loss"]):
            raise Diverged(f"the loss was {point['loss']} by episode {stop}; try a lower lr")
        return {"step": stop, **point}

    def _keep_if_best(self, accuracy: float) -> None:
        state = self.state
        if accuracy > state.best_accuracy:
            state.best_step, state.best_accuracy = state.step, accuracy
            state.best_weights = weights_of(self.learner)

    def _save(self) -> None:
        content = {
            "format": CHECKPOINT_FORMAT,
            "weights": self.learner.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "state": vars(self.state),
        }
        with atomic(self.checkpoint) as draft:
            torch.save(content, draft)

    def _resume(self) -> None:
        if not self.checkpoint.exists():
            return
        try:
            content = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            log.warning("%s is damaged, so its trial starts again.", self.checkpoint)
            return
        check_format(content.get("format"), CHECKPOINT_FORMAT, str(self.checkpoint))
        self.learner.load_state_dict(content["weights"])
        self.optimiser.load_state_dict(content["optimiser"])
        self.state = State(**content["state"] | {"resumed": True})
