"""The device's part of an update: augmentation, the loss, its gradient and the optimiser.

The same function runs eagerly, or is captured as a CUDA graph and replayed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from trainers.data.catalog import Split
from trainers.data.views import Fetched, Views, prepared
from trainers.device.determinism import deterministic, refused_operation
from trainers.device.graphs import WARM_UPS, Graphs, Inputs, NotCapturable, Terms
from trainers.methods.base import Episode, Learner
from trainers.training.optimiser import optimiser_for, set_rate
from trainers.training.teacher import taught_losses

# Updates: one to count its held-out draws, the warm-ups, and the one that is captured.
UNTIL_REPLAYED = 1 + WARM_UPS + 1


class Draw(NamedTuple):
    """An episode or a batch, as the host chose it."""

    rows: NDArray[np.int64]
    # Of its augmentation, and of whatever the method samples.
    seed: int | None
    rng: np.random.Generator


class Update(NamedTuple):
    draws: list[Draw]
    rate: float


class Images(Protocol):
    """A loader, or a rehearsal's samples."""

    device: torch.device
    mirrored: list[int]

    def draw(self, split: Split, rng: np.random.Generator) -> NDArray[np.int64]: ...

    def fetch(self, split: Split, rows: NDArray[np.int64]) -> Fetched: ...


class _Share(NamedTuple):
    """A draw's place in its update. A graph cannot seed a generator, so it serves one draw."""

    first: bool
    last: bool
    of: int


def means(terms: list[Terms]) -> Terms:
    if len(terms) == 1:
        return terms[0]
    return {name: torch.stack([each[name] for each in terms]).mean() for name in terms[0]}


def _seed(seed: int, device: torch.device) -> None:
    """torch.manual_seed would format the call stack for each kind of device that is absent."""
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        getattr(torch, device.type).manual_seed(seed)


class Updater:
    def __init__(self, learner: Learner[Any], images: Images) -> None:
        self.learner, self.images = learner, images
        self.optimiser = optimiser_for(learner, images.device)
        self.graphs: Graphs | None = None
        self.teacher: Learner[Any] | None = None
        self.nondeterministic = ""
        # How often a draw's losses ask for held-out images. None until one has run.
        self._held_out_count: int | None = None

    def replay(self) -> None:
        """From now on."""
        self.graphs = Graphs(self.images.device)

    def update(self, update: Update) -> Terms:
        """Uses deterministic kernels, and names the operation if the method needs another."""
        device = self.images.device
        if self.nondeterministic:
            with deterministic(device):
                return self.follow(update)
        try:
            with deterministic(device, strictly=True):
                return self.follow(update)
        except RuntimeError as error:
            if not (operation := refused_operation(error)):
                raise
        # The optimiser has not stepped, so starting again only counts a batch twice in batch norm.
        self.nondeterministic = operation
        return self.update(update)

    def follow(self, update: Update) -> Terms:
        """Follows the draws' mean gradient, and holds one draw at a time."""
        set_rate(self.optimiser, update.rate)
        logged, count = [], len(update.draws)
        for place, (rows, seed, rng) in enumerate(update.draws, 1):
            if seed is not None:
                _seed(seed, self.images.device)
            share, fetched = (
                _Share(place == 1, place == count, count),
                self.images.fetch("base", rows),
            )
            held_out = partial(self._draw_held_out, rng)
            if self.graphs and self._held_out_count is not None:
                batches = [fetched, *(held_out() for _ in range(self._held_out_count))]
                inputs = [each for batch in batches for each in batch]
                logged.append(self.graphs.run(share, partial(self._on_inputs, share), inputs))
            else:
                logged.append(self._work(share, fetched, held_out))
        return means(logged)

    def _draw_held_out(self, rng: np.random.Generator) -> Fetched:
        return self.images.fetch("validation", self.images.draw("validation", rng))

    def _on_inputs(self, share: _Share, inputs: Inputs, capturing: bool) -> Terms:
        tensors: list[Any] = list(inputs)
        size = len(Fetched._fields)
        base, *held = (Fetched(*tensors[at : at + size]) for at in range(0, len(tensors), size))
        expected = len(held)
        # Adam refuses to be captured without this, and warns if it has it and is not.
        for group in self.optimiser.param_groups:
            group["capturable"] = capturing
        try:
            terms = self._work(share, base, lambda: held.pop(0) if held else base)
        finally:
            for group in self.optimiser.param_groups:
                group["capturable"] = False
        if self._held_out_count != expected:
            raise NotCapturable("it asks for held-out images more often in some steps than others")
        return terms

    def _work(self, share: _Share, base: Fetched, held_out: Callable[[], Fetched]) -> Terms:
        mirrored, config, asked = self.images.mirrored, self.learner.config, list[Fetched]()

        def held_out_views() -> Views:
            asked.append(held_out())
            return prepared(asked[-1], "validation", mirrored, config)

        if share.first:
            # Graphs need the gradients to keep their addresses.
            self.optimiser.zero_grad(set_to_none=self.graphs is None)
        episode = Episode(prepared(base, "base", mirrored, config), held_out_views)
        learner, teacher = self.learner, self.teacher
        terms = taught_losses(learner, teacher, episode) if teacher else learner.losses(episode)
        (terms["loss"] / share.of).backward()
        if share.last:
            self.optimiser.step()
        self._held_out_count = len(asked)
        return {name: value.detach() for name, value in terms.items()}
