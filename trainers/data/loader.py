"""Views of cached images on the training device."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainers.config import Config
from trainers.data.cache import decoded
from trainers.data.catalog import Catalog, Split
from trainers.data.episodes import sample_episode
from trainers.data.views import Views, augmented_views, centre_views


class Loader:
    def __init__(self, catalog: Catalog, config: Config, device: torch.device) -> None:
        self.catalog = catalog
        self.config = config
        self.device = device
        self.data = decoded(catalog, config.image_size)
        self.mirrored = catalog.mirrored_parts

    def _fetch(self, images: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        pixels, parts = self.data.pixels[images], self.data.parts[images]
        return torch.from_numpy(pixels).to(self.device), torch.from_numpy(parts).to(self.device)

    def test_views(self, images: NDArray[np.int64]) -> Views:
        return centre_views(*self._fetch(images), self.config.image_size)

    def episode(self, split: Split, rng: np.random.Generator) -> Views:
        """An episode's views, class by class and support first. Base images are augmented."""
        config = self.config
        classes = self.catalog.split(split)
        images = sample_episode(classes, config.ways, config.shots + config.queries, rng).ravel()
        if split != "base":
            return self.test_views(images)
        return augmented_views(*self._fetch(images), self.mirrored, config)
