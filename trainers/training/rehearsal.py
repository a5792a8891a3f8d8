"""A few updates, eager and then replayed, to see whether they agree to the last bit.

A capture that fails can leave CUDA unusable, so a trial has another process run this.
"""

import json
import pickle
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainers import plugins
from trainers.config import Config
from trainers.data.catalog import Split
from trainers.data.loader import Loader
from trainers.data.views import Fetched, prepared
from trainers.device.detection import choose_device
from trainers.device.graphs import WARM_UPS, NotCapturable
from trainers.device.stand_in import DEVICE as STAND_IN
from trainers.device.stand_in import stand_in
from trainers.methods import build_learner, make_config
from trainers.methods.base import Learner
from trainers.models import place, weights_of
from trainers.options import Value
from trainers.scoring.accuracy import scoring
from trainers.training.host_state import HostState
from trainers.training.updater import UNTIL_REPLAYED, Draw, Update, Updater

# Of each size of batch.
UPDATES = UNTIL_REPLAYED + 2
# So low that no method diverges. It rises, as a graph must not fix it.
FIRST_RATE = 1e-5
TIMED_UPDATES, TIMED_ROUNDS = 5, 3


@dataclass(frozen=True)
class Scene:
    """All that decides the shapes and operations of a trial's step, without its data set."""

    options: dict[str, Value]
    part_names: tuple[str, ...]
    class_names: tuple[str, ...]
    mirrored: list[int]
    # On the CPU. For each size of batch, up to two.
    samples: list[list[Fetched]]
    device: torch.device
    plugins: list[plugins.Plugin]

    @classmethod
    def of(cls, learner: Learner[Any], loader: Loader) -> Self:
        config, rng = learner.config, np.random.default_rng(0)
        draws = loader.epoch(rng) if config.classifies else [loader.draw("base", rng) for _ in "ab"]
        by_size = ([x for x in draws if len(x) == size][:2] for size in sorted({*map(len, draws)}))
        cpu = torch.device("cpu")
        return cls(
            config.values(),
            loader.catalog.part_names,
            learner.class_names,
            loader.mirrored,
            [[loader.fetch("base", rows).to(cpu) for rows in each] for each in by_size],
            loader.device,
            plugins.installed(),
        )


class Verdict(NamedTuple):
    # Empty if the replay gave the eager step's losses and weights.
    fault: str = ""
    # Of an update.
    eager_seconds: float = 0.0
    replayed_seconds: float = 0.0


class _Samples:
    """In place of a loader. A draw's two rows are a size of batch, and a sample of that size."""

    def __init__(self, scene: Scene) -> None:
        self.device, self.mirrored = scene.device, scene.mirrored
        self.batches = [[each.to(scene.device) for each in size] for size in scene.samples]

    def draw(self, split: Split, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.array([0, rng.integers(2)])

    def fetch(self, split: Split, rows: NDArray[np.int64]) -> Fetched:
        size, sample = rows
        batches: list[Fetched] = self.batches[size]
        return batches[int(sample) % len(batches)]


def _updates(config: Config, sizes: int) -> Iterator[Update]:
    draws = 1 if config.classifies else config.episodes_an_update
    for step in count():
        rng, (turn, size) = np.random.default_rng(step), divmod(step, sizes)
        # In classification, most batches go on from where the last one left the generator.
        seeds = [None] if config.classifies and step % 3 else range(step * draws, 2**63)[:draws]
        chosen = [Draw(np.array([size, turn + n]), seed, rng) for n, seed in enumerate(seeds)]
        yield Update(chosen, FIRST_RATE * (1 + step % 7))


def _drew_on_the_host(update: Update, device: torch.device) -> bool:
    # The stand-in draws with the host's generator, and has its own check.
    if device == STAND_IN or (seed := update.draws[-1].seed) is None:
        return False
    return not torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(seed).get_state())


def _seconds(updater: Updater, updates: Iterator[Update]) -> float:
    """The least of several rounds, as other trials may share the card."""

    def one_round() -> float:
        started = time.perf_counter()
        losses = [updater.update(each)["loss"] for each in islice(updates, TIMED_UPDATES)]
        losses[-1].item()
        return (time.perf_counter() - started) / TIMED_UPDATES

    return min(one_round() for _ in range(TIMED_ROUNDS))


def _perform(scene: Scene, replayed: bool, timed: bool) -> tuple[dict[str, Tensor], float]:
    """Every logged term and the last weights, by name; and the seconds of an update."""
    config, samples = make_config(scene.options), _Samples(scene)
    torch.manual_seed(0)
    learner = build_learner(config, len(scene.part_names), scene.class_names)
    learner.part_names = scene.part_names
    updater = Updater(place(learner, scene.device).train(), samples)
    if replayed:
        updater.replay()
    updates = _updates(config, len(scene.samples))
    logged = [updater.update(each) for each in islice(updates, WARM_UPS)]
    settled = HostState(learner)
    for update in islice(updates, UPDATES * len(scene.samples) - WARM_UPS - 1):
        logged.append(updater.update(update))
        if _drew_on_the_host(update, scene.device):
            raise NotCapturable("it draws from PyTorch's generator on the host")
    if operation := updater.nondeterministic:
        raise NotCapturable(f"{operation} is not deterministic, so a replay cannot be checked")
    if name := HostState(learner).change_since(settled):
        raise NotCapturable(f"it keeps state on the host, in {name}")
    # A validation comes between two replays.
    with scoring(learner):
        learner.embed(prepared(samples.batches[0][0], "validation", scene.mirrored, config))
    logged.append(updater.update(next(updates)))
    numbers = {
        f"{name} at update {step}": value.cpu()
        for step, terms in enumerate(logged, 1)
        for name, value in terms.items()
    }
    return numbers | weights_of(learner), _seconds(updater, updates) if timed else 0.0


def _first_cause(error: BaseException) -> str:
    """Ending a spoilt capture raises an error of its own, which says nothing."""
    while error.__context__ and "during capture" in str(error):
        error = error.__context__
    line = str(error).partition("\n")[0]
    return line if isinstance(error, NotCapturable) else f"{type(error).__name__}: {line}"


def rehearse(scene: Scene, timed: bool = True) -> Verdict:
    try:
        expected, eager_seconds = _perform(scene, False, timed)
        found, replayed_seconds = _perform(scene, True, timed)
    except Exception as error:
        return Verdict(_first_cause(error))
    for name in expected | found:
        if not (name in expected and name in found and torch.equal(expected[name], found[name])):
            return Verdict(f"the replay's {name} is not the eager step's")
    return Verdict("", eager_seconds, replayed_seconds)


def main() -> None:
    """Reads a scene, and prints its verdict as the last line."""
    scene: Scene = pickle.load(sys.stdin.buffer)
    torch.set_num_threads(1)
    for plugin in scene.plugins:
        plugins.install(plugin)
    if scene.device != STAND_IN:
        choose_device(scene.device.type)
    with stand_in() if scene.device == STAND_IN else nullcontext():
        print(f"\n{json.dumps(rehearse(scene))}")
