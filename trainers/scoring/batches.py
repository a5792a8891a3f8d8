"""How many images or episodes are scored at once.

A CPU is fastest with a batch that stays in its caches. On a GPU the host's time for each operation
would set the pace, so it takes large batches, as far as the trial's share of the card holds them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainers.config import Config
from trainers.device.determinism import GPUS

IMAGES_A_BATCH = 50
# Bounds the [episodes, queries, ways, features] differences that a batch of episodes holds.
NUMBERS_A_BATCH = 4_000_000
GPU_NUMBERS_A_BATCH, GPU_PIXELS_A_BATCH = 400_000_000, 1280 * 84**2

Rows = TypeVar("Rows", Tensor, NDArray[Any])
Result = TypeVar("Result")


class Sizes(NamedTuple):
    least: int
    most: int


def image_batches(config: Config, device: torch.device) -> Sizes:
    on_a_gpu = max(IMAGES_A_BATCH, GPU_PIXELS_A_BATCH // config.image_size**2)
    return Sizes(IMAGES_A_BATCH, on_a_gpu if device.type in GPUS else IMAGES_A_BATCH)


def episode_batches(embedded: Tensor, episodes: NDArray[np.int64]) -> Sizes:
    numbers = episodes[0].size * episodes.shape[1] * embedded[0].numel()
    most = GPU_NUMBERS_A_BATCH if embedded.device.type in GPUS else NUMBERS_A_BATCH
    return Sizes(*(max(1, int(each // numbers)) for each in (NUMBERS_A_BATCH, most)))


def by_batch(work: Callable[[Rows], Result], rows: Rows, sizes: Sizes) -> list[Result]:
    """`work` of each batch of the rows. A batch that the device refuses is halved."""
    results, start, size = [], 0, min(sizes.most, len(rows))
    while start < len(rows):
        try:
            results.append(work(rows[start : start + size]))
            start += size
        # cuDNN and cuBLAS have their own words for a lack of memory, and for too large a tensor.
        # Any other fault comes again at the least size.
        except RuntimeError:
            if size <= sizes.least:
                raise
            size = max(sizes.least, (size + 1) // 2)
    return results
