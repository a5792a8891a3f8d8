"""How much of a GPU's memory a trial will take, from a step on tensors that hold no values."""

import weakref
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.device.torch_internals import TorchDispatchMode, tree_leaves
from trainers.device.transfer import constant
from trainers.scoring.accuracy import embed_all, scoring
from trainers.scoring.batches import IMAGES_A_BATCH
from trainers.training.loop import Loop
from trainers.training.step_mode import why_not_tried
from trainers.training.updater import Update

DEVICE = torch.device("meta")


class _Meter(TorchDispatchMode):
    """The most that the meta device would have held at once."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.peak_bytes = 0
        self._held: dict[int, int] = {}

    @property
    def held_bytes(self) -> int:
        return sum(self._held.values())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        for each in tree_leaves(result):
            if isinstance(each, Tensor) and each.is_meta:
                if id(storage := each.untyped_storage()) not in self._held:
                    weakref.finalize(storage, self._held.pop, id(storage))
                self._held[id(storage)] = storage.nbytes()
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        return result


class Memory(NamedTuple):
    """The most bytes that a trial's tensors take, in float32."""

    eager: int
    # None if its step would never be replayed.
    replayed: int | None


def memory_of(config: Config, catalog: Catalog) -> Memory:
    """In training, and while it embeds the least batch of a test."""
    config = replace(config, precision="float32")
    try:
        with _Meter() as meter:
            loop = Loop.untrained(config, catalog, DEVICE)
            # Adam's moments exist from the second update.
            for draws, rate in loop.draw_updates()[:1] * 2 if config.steps else ():
                loop.update(Update(draws[:1], rate))
            training, lasting = meter.peak_bytes, meter.held_bytes
            meter.peak_bytes = lasting
            # A test may read values, which these tensors lack.
            with scoring(loop.learner), suppress(*[NotImplementedError] if config.steps else []):
                embed_all(loop.learner, loop.loader, np.zeros(IMAGES_A_BATCH, np.int64))
    finally:
        constant.cache_clear()
    eager = max(training, meter.peak_bytes)
    if why_not_tried(loop.learner, loop.loader):
        return Memory(eager, None)
    # A graph keeps its step's memory to itself. Where it has several, one warms up beside another.
    has_several = config.classifies or config.episodes_an_update > 1
    return Memory(eager, training - lasting + (eager if has_several else meter.peak_bytes))
