"""95% intervals and tests, each of which says what luck it allows for.

- Over episodes: how would this one model do on other episodes of these classes?
- Over seeds too: how does the method do on these classes, whatever the seed?
- Over classes too: how would it do on other classes like these?
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trainers.storage.records import Z95

ALPHA = 0.05
LEAST_P = 1e-12
# Beyond one for each class, to tell the classes' effects from noise.
SPARE_EPISODES = 30


def _student(alpha: float, count: float) -> float:
    """The two-sided critical value for a mean of `count` numbers."""
    # Late: it is slow to import, and a table of times with one seed needs none.
    from scipy.special import stdtrit

    return -float(stdtrit(count - 1, alpha / 2))


def over_episodes(scores: ArrayLike) -> float:
    """The field's usual interval, for the mean model of [seeds, episodes]."""
    means = np.asarray(scores, dtype=float).mean(axis=0)
    return float(Z95 * means.std(ddof=1) / math.sqrt(len(means)))


def mean_and_interval(scores: ArrayLike) -> tuple[float, float]:
    """From [seeds, episodes], where every seed met the same episodes."""
    table = np.asarray(scores, dtype=float)
    half_width = Estimate.of(table).half_width() if len(table) > 1 else over_episodes(table)
    return float(table.mean()), half_width or 0.0


class Error(NamedTuple):
    standard: float
    # Of the numbers that it came from.
    size: int


def _noise(table: NDArray[np.float64]) -> float:
    """The variance of [seeds, n] that neither a seed nor a column accounts for."""
    rest = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
    return float((rest**2).sum()) / math.prod(size - 1 for size in table.shape)


def _shared_variance(table: NDArray[np.float64]) -> float:
    """Between the columns of [seeds, n], less the noise that the seeds' own spread accounts for."""
    variance = float(table.mean(axis=0).var(ddof=1))
    return variance if len(table) == 1 else max(0, variance - _noise(table) / len(table))


@dataclass(frozen=True)
class Estimate:
    """A mean whose error has two independent sources, each with Student's t for its own count."""

    mean: float
    of_seeds: Error | None
    # Of what all the seeds share, which more seeds cannot average away.
    of_test: Error | None
    # The least that the seeds' error can truly be, however closely a few seeds happen to agree.
    of_noise: Error | None = None

    @classmethod
    def of(cls, values: ArrayLike) -> "Estimate":
        """From [seeds, episodes], where either count may be 1."""
        table = np.asarray(values, dtype=float)
        (seeds, episodes), by_seed = table.shape, table.mean(axis=1)
        return cls(
            float(table.mean()),
            Error(math.sqrt(by_seed.var(ddof=1) / seeds), seeds) if seeds > 1 else None,
            Error(math.sqrt(_shared_variance(table) / episodes), episodes)
            if episodes > 1
            else None,
            Error(math.sqrt(_noise(table) / table.size), (seeds - 1) * (episodes - 1) + 1)
            if min(seeds, episodes) > 1
            else None,
        )

    def with_seeds(self, count: int) -> "Estimate":
        """As it would be if further seeds spread as these do."""
        assert self.of_seeds
        shrink, noise = math.sqrt(self.of_seeds.size / count), self.of_noise
        return replace(
            self,
            of_seeds=Error(self.of_seeds.standard * shrink, count),
            of_noise=noise and Error(noise.standard * shrink, noise.size),
        )

    def half_width(self, alpha: float = ALPHA) -> float | None:
        if not (self.of_seeds or self.of_test):
            return None
        errors = self.of_seeds, self.of_noise, self.of_test
        seeds, noise, test = (_student(alpha, x.size) * x.standard if x else 0 for x in errors)
        return math.hypot(max(seeds, noise), test)

    def p_value(self, null: float) -> float:
        """Two-sided: the least alpha at which the interval leaves out `null`."""
        from scipy.optimize import brentq

        def slack(log_alpha: float) -> float:
            return (self.half_width(math.exp(log_alpha)) or 0) - abs(self.mean - null)

        if slack(0) >= 0:
            return 1.0
        if slack(math.log(LEAST_P)) <= 0:
            return LEAST_P
        return math.exp(brentq(slack, math.log(LEAST_P), 0, xtol=1e-6))


def over_classes(values: ArrayLike, classes: NDArray[np.int64] | None) -> float | None:
    """The interval over classes, seeds and episodes. `classes` is [episodes, ways].

    An episode's score is taken as the mean of its classes' effects, plus noise. The classes are
    then a sample like any other. None if the episodes cannot tell the classes apart.
    """
    if classes is None:
        return None
    table, present = np.asarray(values, dtype=float), np.unique(classes)
    (episodes, ways), count = classes.shape, len(present)
    if count <= ways or episodes < count + SPARE_EPISODES:
        return None
    design = (classes[..., None] == present).mean(axis=1)
    solver, narrow = np.linalg.pinv(design), Estimate.of(table)
    effects = table @ solver.T
    noise = _shared_variance(table - effects @ design.T) * (episodes - 1) / (episodes - count)
    blur = noise * ((solver - solver.mean(axis=0)) ** 2).sum() / (count - 1)
    of_classes = max(0, _shared_variance(effects) - blur) / count + noise / episodes
    errors = list(filter(None, [narrow.of_seeds, Error(math.sqrt(of_classes), count)]))
    if not (variance := sum(error**2 for error, _ in errors)):
        return 0.0
    # Welch and Satterthwaite's degrees of freedom, which are too many when few seeds dominate.
    freedom = variance**2 / sum(error**4 / (size - 1) for error, size in errors)
    return max(_student(ALPHA, freedom + 1) * math.sqrt(variance), narrow.half_width() or 0)


def holm(p_values: list[float]) -> list[float]:
    """Adjusted so that the chance of any false rejection among them is at most alpha."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(raised[rank])) for rank in np.argsort(order)]
