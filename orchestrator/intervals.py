"""A cell's mean and its 95% interval."""

import math

import numpy as np
from numpy.typing import ArrayLike

from trainers.records import Z95


def mean_and_interval(accuracies: ArrayLike) -> tuple[float, float]:
    """From [seeds, episodes], where every seed met the same episodes.

    More seeds do not average away the luck of those episodes, so its term is added, in quadrature,
    to Student's t over the seeds.
    """
    scores = np.asarray(accuracies, dtype=float)
    seeds, episodes = scores.shape
    half_width = Z95 * scores.mean(axis=0).std(ddof=1) / math.sqrt(episodes)
    if seeds > 1:
        # Late: it is slow to import, and most sweeps have one seed.
        from scipy.stats import t

        over_seeds = t.ppf(0.975, seeds - 1) * scores.mean(axis=1).std(ddof=1) / math.sqrt(seeds)
        half_width = math.hypot(half_width, over_seeds)
    return float(scores.mean()), float(half_width)
