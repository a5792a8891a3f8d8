"""How long a trial will take, from a few timed steps of it."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from trainers.config import Config
from trainers.data.catalog import SPLITS, Catalog, Split
from trainers.data.episodes import shape_of
from trainers.data.loader import Loader
from trainers.methods import build_learner
from trainers.methods.base import Episode
from trainers.models import place
from trainers.scoring.accuracy import (
    IMAGES_A_BATCH,
    embed_all,
    episodes_a_batch,
    score_episodes,
    scoring,
)
from trainers.training.loop import Loop
from trainers.training.pace import Pace

PROBE_SECONDS = 0.5


def seconds_a_call(work: Callable[[], object], device: torch.device) -> float:
    """The first call warms up, unless on a CPU it is long enough to hide that."""

    def timed() -> float:
        started = time.monotonic()
        work()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        return time.monotonic() - started

    first = timed()
    if first > 2 * PROBE_SECONDS and device.type == "cpu":
        return first
    times = [timed()]
    while sum(times) < PROBE_SECONDS:
        times.append(timed())
    return sum(times) / len(times)


def measure(config: Config, catalog: Catalog, device: torch.device) -> Pace:
    """On untrained weights, and never on novel classes. It saves nothing."""
    learner = build_learner(config, len(catalog.part_names), catalog.training_classes(config))
    loader, rng = Loader(catalog, config, device), np.random.default_rng(0)
    loop = Loop(place(learner, device).train(), loader, Path())

    def train() -> None:
        loop.update([Episode(loader.sample("base", rng), lambda: loader.sample("base", rng))], 1)

    images = loader.labelled("base" if config.steps else "validation").images[:IMAGES_A_BATCH]
    with scoring(learner):
        embedding = seconds_a_call(lambda: embed_all(learner, loader, images), device) / len(images)
        embedded = embed_all(learner, loader, images)

        def scoring_seconds(split: Split) -> float:
            count, ways, shots, queries = shape_of(catalog, split, config)
            episodes = rng.integers(len(images), size=(count, ways, shots + queries))
            batch = episodes[: episodes_a_batch(embedded, episodes)]
            work = seconds_a_call(lambda: score_episodes(learner, embedded, batch, shots), device)
            return work / len(batch)

        validation, test = (0.0 if config.classifies else scoring_seconds(x) for x in SPLITS[1:])
    return Pace(seconds_a_call(train, device) if config.steps else 0, embedding, validation, test)
