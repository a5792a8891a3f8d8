"""Views of cached images on the training device."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from trainers.config import Config
from trainers.data.catalog import Catalog, Split
from trainers.data.decoded import decoded
from trainers.data.episodes import sample_episode, sample_from_few
from trainers.data.gpu_cache import resident
from trainers.data.labelled import Labelled, split_by_image, whole_classes
from trainers.data.preprocessing import Preprocessing
from trainers.data.views import Fetched, Views, centre_views
from trainers.device.transfer import send
from trainers.errors import Refusal


class Loader:
    def __init__(
        self, catalog: Catalog, config: Config, device: torch.device, hidden_parts: int = 0
    ) -> None:
        """`hidden_parts` stand in for the catalog's, for a model that learnt other data's parts."""
        self.catalog = catalog
        self.hidden_parts = hidden_parts
        self.config = config
        self.device = device
        self.preprocessing = Preprocessing.for_trial(config, catalog.bits)
        self.data = decoded(catalog, self.preprocessing)
        self.resident = resident(self.data, device)
        self.mirrored = catalog.mirrored_parts
        # A method that learns parts trains on the images that have them.
        partly_marked = config.needs_parts and catalog.marked is not None
        self._marked = catalog.marked_classes() if partly_marked else []
        self._labelled: dict[Split, Labelled] = {}

    def _fetch(self, images: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        if self.resident:
            (pixels, parts), rows = self.resident, send(images, self.device)
            return pixels[rows], parts[rows]
        data = self.data
        return send(data.pixels[images], self.device), send(data.parts[images], self.device)

    def test_views(self, images: NDArray[np.int64]) -> Views:
        (pixels, parts), marked = self._fetch(images), self.catalog.marked
        if self.hidden_parts:
            parts = parts.new_full((len(images), self.hidden_parts, 2), torch.nan)
        views = centre_views(pixels, parts, self.config.image_size)
        return views if marked is None else replace(views, marked=send(marked[images], self.device))

    def photo(self, image: int) -> Image.Image:
        return self.catalog.read(image)[0]

    def labelled(self, split: Split) -> Labelled:
        if split not in self._labelled:
            self._labelled[split] = (
                split_by_image(self.catalog, split)
                if self.config.classifies
                else whole_classes(self.catalog.split(split))
            )
        return self._labelled[split]

    def draw(self, split: Split, rng: np.random.Generator) -> NDArray[np.int64]:
        """The rows of what the method trains on: an episode, or a batch of any classes."""
        config = self.config
        if config.takes_labelled_batches:
            return rng.permutation(len(self.labelled(split).images))[: config.images_a_batch]
        size = config.ways, config.shots + config.queries
        if len(classes := self.catalog.split(split)) < config.ways:
            raise Refusal(
                f"{config.method} draws {config.ways}-way episodes of the {split} split while it "
                f"trains, and that has {len(classes)} classes. Lower ways."
            )
        if split == "base" and self._marked:
            return sample_from_few(self._marked, *size, rng).ravel()
        return sample_episode(classes, *size, rng).ravel()

    def fetch(self, split: Split, rows: NDArray[np.int64]) -> Fetched:
        """An episode's rows are image numbers, and a batch's are those of `labelled(split)`."""
        is_batch, marked = self.config.takes_labelled_batches, self.catalog.marked
        images, labels = self.labelled(split).take(rows) if is_batch else (rows, None)
        return Fetched(
            *self._fetch(images),
            labels=None if labels is None else send(labels, self.device),
            marked=None if marked is None else send(marked[images], self.device),
        )

    def epoch(self, rng: np.random.Generator) -> list[NDArray[np.int64]]:
        """Every training row once. The odd ones are spread out, as batch norm needs several."""
        order = rng.permutation(len(self.labelled("base").images))
        return np.array_split(order, max(1, len(order) // self.config.batch_size))
