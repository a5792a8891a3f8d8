"""Which images make up an episode."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainers.config import Config
from trainers.data.catalog import Catalog, ImageClass, Split

# Every method and every training seed meets the same episodes, so differences are paired.
FIXED_SEEDS: dict[Split, int] = {"validation": 7001, "novel": 7002}
USUAL_WAYS = 5
SEED = 7007
Images = NDArray[np.int64]


def sample_episode(
    classes: list[ImageClass], ways: int, images: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Image numbers as [ways, images]. The first `shots` of each row are its support."""
    chosen = [classes[index].images for index in rng.choice(len(classes), ways, replace=False)]
    return np.stack([row.start + rng.choice(len(row), images, replace=False) for row in chosen])


def sample_from_few(
    classes: list[NDArray[np.int64]], ways: int, images: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """As `sample_episode`. A class that has too few images repeats them."""
    chosen = rng.choice(len(classes), ways, replace=False)
    return np.stack([np.resize(rng.permutation(classes[index]), images) for index in chosen])


def fixed_episodes(
    catalog: Catalog, split: Split, count: int, ways: int, images: int, of_all: bool = False
) -> NDArray[np.int64]:
    """[count, ways, images], the same on every call."""
    classes = catalog.classes if of_all else catalog.split(split)
    rng = np.random.default_rng(FIXED_SEEDS[split])
    return np.stack([sample_episode(classes, ways, images, rng) for _ in range(count)])


class Shape(NamedTuple):
    episodes: int
    ways: int
    shots: int
    queries: int


def shape_of(catalog: Catalog, split: Split, config: Config) -> Shape:
    """Of the episodes that are drawn from `split`."""
    if split == "base":
        return Shape(config.steps, config.ways, config.shots, config.queries)
    if split == "novel":
        sizes = config.tested_ways, config.tested_shots, config.test_queries
        return Shape(config.test_episodes, *sizes)
    ways = config.val_ways or config.ways
    # It is usual to train on more ways than the validation split has classes.
    if USUAL_WAYS <= len(catalog.drawn_from(split, config)) < ways:
        ways = ways if config.val_ways or config.has_fixed_ways else USUAL_WAYS
    return Shape(config.val_episodes, ways, config.val_shots or config.shots, config.queries)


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


def episodes_of(catalog: Catalog, split: Split, config: Config) -> NDArray[np.int64]:
    """The episodes of a validation, or of the test."""
    count, ways, shots, queries = shape_of(catalog, split, config)
    of_all = config.test_classes == "all"
    episodes = fixed_episodes(catalog, split, count, ways, shots + queries, of_all)
    return kept_apart(episodes, shots, catalog)


def in_turns(classes: list[NDArray[np.int64]], seed: int) -> NDArray[np.int64]:
    """Their images in a seeded order: one of each class, then another of each, and so on."""
    rng = np.random.default_rng(seed)
    shuffled = [rng.permutation(classes[index]) for index in rng.permutation(len(classes))]
    turns = np.concatenate([np.arange(len(images)) for images in shuffled])
    return np.concatenate(shuffled)[np.argsort(turns, kind="stable")]
