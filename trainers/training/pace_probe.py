"""How long a trial will take, from a few timed steps of it."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from trainers.config import Config
from trainers.data.catalog import SPLITS, Catalog, Split
from trainers.data.episodes import shape_of
from trainers.scoring.accuracy import embed_all, score_episodes, scoring
from trainers.scoring.batches import episode_batches, image_batches
from trainers.training.loop import Loop
from trainers.training.pace import Pace
from trainers.training.updater import UNTIL_REPLAYED, Update

PROBE_SECONDS = 0.5


def seconds_a_call(work: Callable[[], object], device: torch.device) -> float:
    """The first call only warms up, however long it takes: it may be paying for imports."""

    def timed() -> float:
        started = time.monotonic()
        work()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        return time.monotonic() - started

    timed()
    times = [timed()]
    while sum(times) < PROBE_SECONDS:
        times.append(timed())
    return statistics.median(times)


def measure(config: Config, catalog: Catalog, device: torch.device) -> Pace:
    """On untrained weights, and never on novel classes. It saves nothing."""
    loop, rng = Loop.untrained(config, catalog, device), np.random.default_rng(0)
    learner, loader = loop.learner, loop.loader
    images = loader.labelled("base" if config.steps else "validation").images
    images = images[: image_batches(config, device).most]
    with scoring(learner):
        embedding = seconds_a_call(lambda: embed_all(learner, loader, images), device) / len(images)
        embedded = embed_all(learner, loader, images)

        def scoring_seconds(split: Split) -> float:
            count, ways, shots, queries = shape_of(catalog, split, config)
            episodes = rng.integers(len(images), size=(count, ways, shots + queries))
            batch = episodes[: episode_batches(embedded.as_query, episodes).most]
            work = seconds_a_call(lambda: score_episodes(learner, embedded, batch, shots), device)
            return work / len(batch)

        validation, test = (0.0 if config.classifies else scoring_seconds(x) for x in SPLITS[1:])
    if not config.steps:
        return Pace(0, embedding, validation, test)
    draws, rate = loop.draw_updates()[0]
    update = partial(loop.update, Update(draws[:1], rate))
    # A rehearsal would take longer than the probe, so only an earlier one counts.
    loop.choose_step_mode(may_rehearse=False)
    for _ in range(UNTIL_REPLAYED if loop.updater.graphs else 0):
        update()
    training = seconds_a_call(update, device)
    return Pace(training, embedding, validation, test)
