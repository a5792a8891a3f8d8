"""Whether more photos would help, judged by what fewer would have cost."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainers.fitting.cross_validation import SEED, CrossValidation, HeldOut
from trainers.fitting.verdict.score import Score

CURVE_SIZES = (1, 2, 3, 5, 10, 20, 50, 100, 200)
# Each point of the curve repeats its rounds, or leaves some out, to have about this many answers.
ANSWERS, MOST_REPEATS = 600, 8
# To help is to gain this many points of accuracy from twice the photos.
WORTHWHILE = 2.0
# Twice the photos remove at least the first share of the mistakes, and at most the second.
LEAST_MENDED, MOST_MENDED = 0.14, 0.5
STANDARD_ERRORS = 2
# With fewer, the standard error is itself too unsure to rule out a gain.
GROUPS_FOR_NO = 100

Answer = Literal["yes", "no", "cannot tell"]


class Outlook(NamedTuple):
    answer: Answer
    reason: str
    # Accuracy in percent, by the most objects that a class may use.
    curve: dict[int, float]


def _chances(answers: HeldOut, sharpness: float) -> NDArray[np.float64]:
    """In percent, of the true class. It moves more smoothly than being right does."""
    chances = (sharpness * answers.logits).softmax(dim=-1)
    return np.asarray(
        100 * chances.take_along_dim(answers.truths[:, None], dim=1)[:, 0].numpy(), float
    )


def _accuracy(runs: list[HeldOut]) -> float:
    return float(np.mean([100 * each.weights @ each.right.numpy() for each in runs]))


def _gain(whole: HeldOut, halves: list[HeldOut], sharpness: float) -> tuple[float, float]:
    """From half of the objects to all, photo by photo. With its standard error, over groups."""
    gains = _chances(whole, sharpness) - np.mean([_chances(x, sharpness) for x in halves], axis=0)
    gain = float(whole.weights @ gains)
    return gain, float(np.linalg.norm(np.bincount(whole.groups, whole.weights * (gains - gain))))


def outlook(
    validation: CrossValidation, held_out: HeldOut, score: Score, sharpness: float
) -> Outlook:
    rng, asked = np.random.default_rng(SEED), np.cumsum([x.sum() for x in validation.rounds])
    rounds = validation.rounds[: 1 + np.searchsorted(asked, ANSWERS)]
    whole = held_out.take(np.arange(asked[len(rounds) - 1]))
    repeats = range(np.clip(ANSWERS // len(whole.rows), 1, MOST_REPEATS))

    def runs(most: int | None) -> list[HeldOut]:
        return [validation.from_fewer(rounds, most, rng) for _ in repeats]

    largest = max(len(x) for each in rounds for x in validation.known_objects(each))
    # A smaller last step would show only noise.
    curve = {size: _accuracy(runs(size)) for size in CURVE_SIZES if size <= 0.6 * largest}
    curve[largest] = _accuracy([whole])
    labels = validation.labels
    if (labels[validation.deciders].bincount() < labels.bincount()).all():
        return Outlook("no", f"only {len(validation.deciders):,} of them decide", curve)
    if MOST_MENDED * (100 - score.interval[0]) < WORTHWHILE:
        return Outlook("no", "it is nearly always right already", curve)
    if largest == 1:
        return Outlook("cannot tell", "that takes three objects of a class", curve)
    gain, error = _gain(whole, halves := runs(None), sharpness)
    is_rising = gain > STANDARD_ERRORS * error and curve[largest] > _accuracy(halves)
    if is_rising and LEAST_MENDED * (100 - score.accuracy) >= WORTHWHILE:
        return Outlook("yes", "it does worse with half of them", curve)
    if gain + STANDARD_ERRORS * error < WORTHWHILE and score.groups >= GROUPS_FOR_NO:
        return Outlook("no", "it does about as well with half of them", curve)
    return Outlook("cannot tell", "these photos show no clear gain, and rule none out", curve)
