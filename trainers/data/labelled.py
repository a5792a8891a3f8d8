"""Images with their class numbers, for the methods and the task that do not train on episodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainers.data.catalog import SPLITS, Catalog, ImageClass, Split
from trainers.errors import Refusal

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


def images_by_split(catalog: Catalog) -> list[list[NDArray[np.int64]]]:
    """For each class, its training, validation and test images: the same for every method and seed.

    Split folders are obeyed. A split that has no folder is drawn from the training images, object
    by object. A twin of a training image is neither validated nor tested on.
    """
    rng, given, classes = np.random.default_rng(SPLIT_SEED), catalog.image_splits, []
    given = np.zeros(catalog.size, np.int64) if given is None else given
    twins = np.arange(catalog.size) if catalog.twins is None else catalog.twins
    lacking = [place for place in (1, 2) if place not in given]
    for each in catalog.classes:
        images = np.array(each.images, np.int64)
        pieces = [images[given[images] == place] for place in range(len(SPLITS))]
        training, rest = pieces[0], rng.permutation(np.unique(twins[pieces[0]]))
        pieces[1:] = [piece[~np.isin(twins[piece], rest)] for piece in pieces[1:]]
        size = len(rest)
        for place in reversed(lacking):
            count = max(1, round(HELD_OUT_SHARES[place - 1] * size))
            rest, drawn = np.split(rest, [-count])
            pieces[place] = training[np.isin(twins[training], drawn)]
        classes.append([training[np.isin(twins[training], rest)], *pieces[1:]])
    for place, name in ((1, "validation"), (2, "test")):
        if place not in lacking and not any(len(pieces[place]) for pieces in classes):
            raise Refusal(
                f"{catalog.name}: every {name} image is a twin of a training image. Use other "
                f"photos, or take the {name} folder away to have them drawn."
            )
    return classes


def split_by_image(catalog: Catalog, split: Split) -> Labelled:
    return _numbered([each[SPLITS.index(split)] for each in images_by_split(catalog)])
