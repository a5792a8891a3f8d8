"""Keeping the twins of an episode's support out of its queries."""

import numpy as np
from numpy.typing import NDArray

from trainers.data.catalog import Catalog

SEED = 7007
Images = NDArray[np.int64]


def _redrawn(
    images: Images, twins: Images, shots: int, size: int, rng: np.random.Generator
) -> Images:
    """One class's row. Where too few photos are left, some come twice."""
    order = rng.permutation(images)
    # One object is kept for the queries, since the support might take a photo of every one.
    support = np.resize(order[twins[order] != twins[order[-1]]], shots)
    queries = rng.permutation(images[~np.isin(twins[images], twins[support])])
    return np.concatenate([support, np.resize(queries, size - shots)])


def kept_apart(episodes: Images, shots: int, catalog: Catalog) -> Images:
    """[episodes, ways, images]. A class of one object stays as it was drawn."""
    if (twins := catalog.twins) is None:
        return episodes
    rng, rows = np.random.default_rng(SEED), episodes.reshape(-1, episodes.shape[-1]).copy()
    ends = [each.images.stop for each in catalog.classes]
    for row in rows:
        if np.isin(twins[row[shots:]], twins[row[:shots]]).any():
            images = np.array(catalog.classes[np.searchsorted(ends, row[0], "right")].images)
            if np.ptp(twins[images]):
                row[:] = _redrawn(images, twins, shots, len(row), rng)
    return rows.reshape(episodes.shape)
