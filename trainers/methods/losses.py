"""Taking an episode apart, and the loss that most methods end in."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.config import Config

_logits: ContextVar[list[Tensor] | None] = ContextVar("logits", default=None)


@contextmanager
def labelled_logits() -> Iterator[list[Tensor]]:
    """Collects those that `cross_entropy` is given, so that any method can teach or be taught."""
    token = _logits.set(seen := list[Tensor]())
    try:
        yield seen
    finally:
        _logits.reset(token)


def class_labels(ways: int, total: int, device: torch.device) -> Tensor:
    """The labels of `total` images that come class by class."""
    return torch.arange(total, device=device) // (total // ways)


def split_episodes(images: Tensor, config: Config) -> tuple[Tensor, Tensor]:
    """[episodes, images, ...] in an `Episode`'s order to the support and queries of `score`."""
    by_class = images.unflatten(1, (config.ways, -1))
    return by_class[:, :, : config.shots], by_class[:, :, config.shots :].flatten(1, 2)


def cross_entropy(
    logits: Tensor, labels: Tensor | None = None, smoothing: float = 0.0
) -> dict[str, Tensor]:
    """Loss and accuracy of [episodes, n, classes]. Without labels, images come class by class."""
    if (seen := _logits.get()) is not None:
        seen.append(logits)
    if labels is None:
        labels = class_labels(logits.shape[2], logits.shape[1], logits.device)
    labels = labels.expand(len(logits), -1)
    return {
        "loss": F.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=smoothing),
        "train_accuracy": 100 * (logits.argmax(dim=-1) == labels).float().mean(),
    }
