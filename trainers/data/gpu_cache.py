"""A data set held whole in a GPU's memory, so that a step sends only its images' numbers."""

from functools import lru_cache

import torch
from torch import Tensor

from trainers.data.decoded import Decoded

# Of the card's free memory. Training needs the rest, and each trial on the card has a copy.
MOST_SHARE = 1 / 8
IMAGES_A_COPY = 256


@lru_cache(maxsize=1)
def _slot(key: str, device: torch.device) -> list[Tensor]:
    """Keeps the latest data set for a worker's next stage or trial."""
    return []


def upload(data: Decoded, device: torch.device) -> list[Tensor]:
    """Pixels and parts. In pieces, so that the host never holds a copy of its own."""
    pixels = torch.empty(data.pixels.shape, dtype=torch.uint8, device=device)
    for start in range(0, len(pixels), IMAGES_A_COPY):
        piece = slice(start, start + IMAGES_A_COPY)
        pixels[piece] = torch.from_numpy(data.pixels[piece].copy())
    return [pixels, torch.from_numpy(data.parts.copy()).to(device)]


def resident(data: Decoded, device: torch.device) -> list[Tensor]:
    """As `upload`, or nothing where the data stays on the host."""
    if device.type != "cuda":
        return []
    held = _slot(data.key, device)
    if not held and data.pixels.nbytes <= MOST_SHARE * torch.cuda.mem_get_info()[0]:
        held += upload(data, device)
    return held
