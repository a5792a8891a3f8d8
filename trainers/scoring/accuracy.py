"""Scoring a learner on episodes: each image is embedded once, and episodes go in batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from trainers.data.catalog import Split
from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.data.preprocessing import Preprocessing
from trainers.data.views import Views
from trainers.device.transfer import send
from trainers.errors import Diverged
from trainers.methods.base import Embeddings, Learner
from trainers.methods.losses import class_labels
from trainers.scoring.batches import IMAGES_A_BATCH, by_batch, episode_batches, image_batches
from trainers.scoring.embedding import Embedder


class Source(Protocol):
    """Numbered images: a data set's loader, or a user's new photos."""

    preprocessing: Preprocessing
    device: torch.device

    def test_views(self, images: NDArray[np.int64]) -> Views: ...

    def photo(self, image: int) -> Image.Image: ...


@contextmanager
def scoring(learner: Learner[Any]) -> Iterator[None]:
    was_training = learner.training
    learner.eval()
    with torch.no_grad():
        yield
    learner.train(was_training)


def in_batches(images: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    return np.split(images, range(IMAGES_A_BATCH, len(images), IMAGES_A_BATCH))


def _right(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """1 or 0 for each answer, and NaN where a score is not finite."""
    is_right = (logits.argmax(dim=-1) == labels).float()
    return is_right.where(logits.isfinite().all(dim=-1), torch.nan)


def _counts(batches: list[torch.Tensor]) -> NDArray[np.int64]:
    """The one place where scoring waits for the device."""
    if (counts := torch.cat(batches).cpu()).isnan().any():
        raise Diverged("the model's scores are not finite; try a lower lr")
    return counts.long().numpy()


def _correct_by_way(
    learner: Learner[Any], loader: Loader, episodes: NDArray[np.int64], shots: int
) -> NDArray[np.int64]:
    images, rows = np.unique(episodes, return_inverse=True)
    with scoring(learner):
        embedded = embed_all(learner, loader, images)
        return score_episodes(learner, embedded, rows.reshape(episodes.shape), shots)


def count_correct(
    learner: Learner[Any], loader: Loader, episodes: NDArray[np.int64], shots: int
) -> list[int]:
    """Right answers in each of [episodes, ways, shots + queries]."""
    return list(map(int, _correct_by_way(learner, loader, episodes, shots).sum(axis=1)))


def embed_all(learner: Learner[Any], loader: Source, images: NDArray[np.int64]) -> Embeddings:
    sizes = image_batches(learner.config, loader.device)
    with Embedder(learner) as embed:
        batches = by_batch(lambda batch: embed(loader.test_views(batch)), images, sizes)
    as_support = torch.cat([batch.as_support for batch in batches])
    if batches[0].as_query is batches[0].as_support:
        return Embeddings(as_support, as_support)
    return Embeddings(as_support, torch.cat([batch.as_query for batch in batches]))


def score_episodes(
    learner: Learner[Any], embedded: Embeddings, episodes: NDArray[np.int64], shots: int
) -> NDArray[np.int64]:
    """Right answers, as [episodes, ways]. The episodes' numbers are rows of `embedded`."""
    as_support, as_query = embedded

    def correct(batch: torch.Tensor) -> torch.Tensor:
        queries = as_query[batch[:, :, shots:].flatten(1)]
        logits = learner.score(as_support[batch[:, :, :shots]], queries)
        labels = class_labels(episodes.shape[1], queries.shape[1], logits.device)
        return _right(logits, labels).view(*batch.shape[:2], -1).sum(dim=2)

    sizes = episode_batches(as_query, episodes)
    return _counts(by_batch(correct, send(episodes, as_query.device), sizes))


def accuracy(
    learner: Learner[Any], loader: Loader, episodes: NDArray[np.int64], shots: int
) -> float:
    """In percent."""
    return 100 * sum(count_correct(learner, loader, episodes, shots)) / episodes[:, :, shots:].size


def classify_correct(learner: Learner[Any], loader: Loader, split: Split) -> list[int]:
    """For task=classification: 1 for each image of the split that gets its own class, else 0."""
    images, labels = loader.labelled(split)
    sizes = image_batches(learner.config, loader.device)
    with scoring(learner):
        logits = by_batch(lambda batch: learner.classify(loader.test_views(batch)), images, sizes)
    return list(map(int, _counts([_right(torch.cat(logits), send(labels, loader.device))])))


def take_test(learner: Learner[Any], loader: Loader) -> tuple[list[int], dict[str, list[int]]]:
    """Right answers in each test episode, and each class's right answers and queries, by name."""
    config, classes = learner.config, loader.catalog.classes
    if config.classifies:
        images, queries = loader.labelled("novel")[0], 1
        right = np.array(classify_correct(learner, loader, "novel"))[:, None]
    else:
        episodes = episodes_of(loader.catalog, "novel", config)
        images, queries = episodes[..., 0], episodes.shape[2] - config.tested_shots
        right = _correct_by_way(learner, loader, episodes, config.tested_shots)
    owners = loader.catalog.class_numbers(images.ravel())
    by_class: dict[str, list[int]] = {}
    hits, draws = np.bincount(owners, right.ravel()), np.bincount(owners)
    for owner in np.flatnonzero(draws):
        by_class[classes[owner].name] = [int(hits[owner]), queries * int(draws[owner])]
    return list(map(int, right.sum(axis=1))), by_class
