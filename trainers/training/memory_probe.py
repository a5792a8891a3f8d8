"""How much of a GPU's memory a trial will take, from a step on tensors that hold no values."""

import weakref
from contextlib import suppress
from dataclasses import replace
from typing import Any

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
from trainers.training.updater import Update

DEVICE = torch.device("meta")


class _Meter(TorchDispatchMode):
    """The most that the meta device would have held at once."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.peak_bytes = 0
        self._held: dict[int, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        for each in tree_leaves(result):
            if isinstance(each, Tensor) and each.is_meta:
                if id(storage := each.untyped_storage()) not in self._held:
                    weakref.finalize(storage, self._held.pop, id(storage))
                self._held[id(storage)] = storage.nbytes()
        self.peak_bytes = max(self.peak_bytes, sum(self._held.values()))
        return result


def peak_bytes(config: Config, catalog: Catalog) -> int:
    """Of its tensors in float32, in training and while it embeds the least batch of a test."""
    config = replace(config, precision="float32")
    try:
        with _Meter() as meter:
            loop = Loop.untrained(config, catalog, DEVICE)
            # Adam's moments exist from the second update.
            for draws, rate in loop.draw_updates()[:1] * 2 if config.steps else ():
                loop.update(Update(draws[:1], rate))
            # A test may read values, which these tensors lack.
            with scoring(loop.learner), suppress(*[NotImplementedError] if config.steps else []):
                embed_all(loop.learner, loop.loader, np.zeros(IMAGES_A_BATCH, np.int64))
    finally:
        constant.cache_clear()
    return int(meter.peak_bytes)
