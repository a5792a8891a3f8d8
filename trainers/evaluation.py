"""Scoring a learner on episodes: each image is embedded once, and episodes go in batches."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainers.data.loader import Loader
from trainers.errors import Diverged
from trainers.methods.base import Learner
from trainers.methods.prototypes import class_labels

IMAGES_A_BATCH = 50
# Bounds the [episodes, queries, ways, features] differences that a batch of episodes holds.
NUMBERS_A_BATCH = 4_000_000


@torch.no_grad()
def count_correct(
    learner: Learner[Any], loader: Loader, episodes: NDArray[np.int64], shots: int
) -> list[int]:
    """Right answers in each of [episodes, ways, shots + queries]."""
    was_training = learner.training
    learner.eval()
    images, rows = np.unique(episodes, return_inverse=True)
    batches = [
        learner.embed(loader.test_views(images[start : start + IMAGES_A_BATCH]))
        for start in range(0, len(images), IMAGES_A_BATCH)
    ]
    as_support = torch.cat([batch.as_support for batch in batches])
    as_query = torch.cat([batch.as_query for batch in batches])

    ways = episodes.shape[1]
    batch_size = max(1, NUMBERS_A_BATCH // (episodes[0].size * ways * as_query[0].numel()))
    correct: list[int] = []
    for batch in torch.from_numpy(rows.reshape(episodes.shape)).to(loader.device).split(batch_size):
        queries = as_query[batch[:, :, shots:].flatten(1)]
        logits = learner.score(as_support[batch[:, :, :shots]], queries)
        if not logits.isfinite().all():
            raise Diverged("the model's scores are not finite; try a lower lr")
        labels = class_labels(ways, queries.shape[1], logits.device)
        correct += (logits.argmax(dim=-1) == labels).sum(dim=1).tolist()
    learner.train(was_training)
    return correct


def accuracy(
    learner: Learner[Any], loader: Loader, episodes: NDArray[np.int64], shots: int
) -> float:
    """In percent."""
    return 100 * sum(count_correct(learner, loader, episodes, shots)) / episodes[:, :, shots:].size
