"""The operations that the host would dispatch to a GPU, counted on tensors that hold no values.

Run as a script, it prints them as JSON for whichever `trainers` is on the path. So it uses only
what earlier commits have too.
"""

import json
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor

from trainers.common.registry import shipped_methods
from trainers.config import Config, FrozenConfig
from trainers.data.catalog import Catalog, Split
from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.data.preprocessing import Preprocessing
from trainers.device.torch_internals import TorchDispatchMode, tree_leaves, tree_map_only
from trainers.methods import build_learner, config_class
from trainers.models import place
from trainers.options import split_pairs
from trainers.scoring.accuracy import accuracy
from trainers.training.budgets import load_budget
from trainers.training.loop import Loop

META, CPU = torch.device("meta"), torch.device("cpu")
# What the allocator gives a trial that has an eighth of an 80 GB card.
ALLOTTED_BYTES = 9.2e9
# miniImageNet's classes and images, with as many parts as CUB has.
CLASSES: dict[Split, int] = {"base": 64, "validation": 16, "novel": 20}
IMAGES_A_CLASS, PARTS = 600, 15
VARIANTS = (
    "fewxat agent=paper",
    "fewxat_agent agent=paper",
    "fewxat_agent agent=paper reward=paper",
    "fewxat_agent agent=dense",
    "incopon locator=joint",
)
# They launch nothing.
FREE = {"_unsafe_view", "empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


class Counts(NamedTuple):
    # Of one update, without the optimiser. None for a method that does not train.
    step: int | None
    validation: int


class Blank(Catalog):
    fingerprint = "blank"

    def __init__(self) -> None:
        sizes = [(f"{x} {n}", x, IMAGES_A_CLASS) for x in CLASSES for n in range(CLASSES[x])]
        super().__init__("blank", sizes, tuple(f"part {n}" for n in range(PARTS)))

    def read(self, index: int) -> Any:
        raise NotImplementedError("it has no pixels")


class Card(TorchDispatchMode):
    """Counts all but views, and refuses to hold more than its bytes. What is read from it is 1."""

    def __init__(self, most_bytes: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations, self.held_bytes, self.most_bytes = 0, 0, most_bytes
        self.peak_bytes = 0
        self._held: set[int] = set()

    def _free(self, storage: int, size: int) -> None:
        self._held.remove(storage)
        self.held_bytes -= size

    def _reach(self, size: int) -> None:
        if size > self.most_bytes:
            raise torch.OutOfMemoryError
        self.peak_bytes = max(self.peak_bytes, size)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        reads = bool(args) and isinstance(args[0], Tensor) and args[0].is_meta
        if reads and (name == "_local_scalar_dense" or kwargs.get("device") == CPU):
            self.operations += 1
            return torch.ones_like(args[0], device=CPU) if name == "_to_copy" else 1
        result = func(*args, **kwargs)
        made = [each for each in tree_leaves(result) if isinstance(each, Tensor) and each.is_meta]
        self.operations += bool(made) and not func.is_view and name not in FREE
        for storage in (each.untyped_storage() for each in made):
            if id(storage) not in self._held:
                self._held.add(id(storage))
                self.held_bytes += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        self._reach(self.held_bytes)
        return result

    def count(self, work: Callable[[], object]) -> int:
        before = self.operations
        work()
        return self.operations - before

    def once_a_shape(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """With no values to branch on, like shapes take like operations. It saves many minutes."""
        known: dict[object, tuple[int, int, Any]] = {}

        def remembered(*args: Any) -> Any:
            shapes = tuple(getattr(each, "images", each).shape for each in args)
            if shapes in known:
                operations, size, result = known[shapes]
                self.operations += operations
                self._reach(self.held_bytes + size)
                fresh = {id(each): torch.empty_like(each) for each in tree_leaves(result)}
                return tree_map_only(Tensor, lambda each: fresh[id(each)], result)
            before, held, self.peak_bytes = self.operations, self.held_bytes, 0
            result = function(*args)
            known[shapes] = self.operations - before, self.peak_bytes - held, result
            return result

        return remembered


def _loop(config: Config, catalog: Catalog) -> Any:
    """With its images on the card."""
    side = Preprocessing.for_trial(config).side
    pixels = torch.empty(catalog.size, side, side, 3, dtype=torch.uint8, device=META)
    images = [pixels, torch.empty(catalog.size, PARTS, 2, device=META)]
    with mock.patch.multiple(
        "trainers.data.loader", decoded=mock.Mock(), resident=lambda *_: images
    ):
        loader = Loader(catalog, config, META)
    learner = build_learner(config, PARTS, catalog.training_classes(config))
    return Loop(place(learner, META).train(), loader, Path())


def count(case: str, most_bytes: float = ALLOTTED_BYTES) -> Counts:
    """Of a method and its KEY=VALUE options, at the paper budget."""
    options = {"shots": "5", **split_pairs(f"method={case}".split())}
    config, catalog, step = load_budget("paper").resolve(options), Blank(), None
    with Card(most_bytes) as card:
        loop = _loop(config, catalog)
        learner = loop.learner
        if config.steps:
            loop.optimiser.step = lambda: None
            advance = getattr(loop, "advance", None) or loop.step
            # The first sends its constants.
            advance()
            step = card.count(advance)
        learner.embed, learner.score = map(card.once_a_shape, (learner.embed, learner.score))
        episodes = episodes_of(catalog, "validation", config)
        validate = partial(accuracy, learner, loop.loader, episodes, config.shots)
        return Counts(step, card.count(validate))


def cases() -> list[str]:
    """Those on a frozen pretrained encoder are left out: they validate once, from a cache."""
    trained = (x for x in shipped_methods() if not issubclass(config_class(x), FrozenConfig))
    return sorted([*trained, *VARIANTS])


if __name__ == "__main__":
    print(json.dumps({case: count(case) for case in cases()}))
