"""Images with their class numbers, for the methods and the task that do not train on episodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainers.data.catalog import SPLITS, Catalog, ImageClass, Split

SPLIT_SEED = 7003
# Of each class, for validation and for the test. The rest trains.
HELD_OUT_SHARES = (0.1, 0.2)


class Labelled(NamedTuple):
    images: NDArray[np.int64]
    labels: NDArray[np.int64]

    def take(self, rows: NDArray[np.int64]) -> "Labelled":
        return Labelled(self.images[rows], self.labels[rows])


def _numbered(classes: list[NDArray[np.int64]]) -> Labelled:
    labels = np.repeat(np.arange(len(classes)), [len(each) for each in classes])
    return Labelled(np.concatenate(classes), labels)


def whole_classes(classes: list[ImageClass]) -> Labelled:
    return _numbered([np.array(each.images) for each in classes])


def split_by_image(catalog: Catalog, split: Split) -> Labelled:
    """Every class's training, validation or test images: the same for every method and seed."""
    rng, chosen = np.random.default_rng(SPLIT_SEED), []
    for each in catalog.classes:
        validation, test = (max(1, round(share * len(each.images))) for share in HELD_OUT_SHARES)
        pieces = np.split(rng.permutation(np.array(each.images)), [-validation - test, -test])
        chosen.append(np.sort(pieces[SPLITS.index(split)]))
    return _numbered(chosen)
