"""How often a model is right when each class counts alike, and each group once."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trainers.fitting.cross_validation import HeldOut
from trainers.scoring.confusion import Confusion, wilson

# Cross-validated photos answer for one another, so their mistakes come together. Each is then
# worth this much of a new photo. With 1, intervals held the truth in 84% of the tuning draws.
CROSS_VALIDATED = 0.6


@dataclass(frozen=True)
class Score:
    """In percent."""

    accuracy: float
    interval: tuple[float, float]
    guessing: float
    # Of the classes that it covers.
    recalls: dict[str, float]
    # That were asked about.
    groups: int

    @classmethod
    def of(cls, answers: HeldOut, names: list[str], worth: float = 1.0) -> "Score":
        weights, truths = answers.weights, answers.truths.numpy()
        earned = 100 * weights * answers.right.numpy()
        totals, sizes = np.bincount(truths, earned), np.bincount(truths, weights)
        recalls = {names[x]: float(totals[x] / sizes[x]) for x in np.unique(truths)}
        # As many groups of equal weight would tell as much (Kish, 1965).
        count = worth / float((np.bincount(answers.groups, weights) ** 2).sum())
        accuracy, groups = float(earned.sum()), len(np.unique(answers.groups))
        return cls(accuracy, wilson(accuracy, count), 100 / len(names), recalls, groups)


def confusion_of(answers: HeldOut, names: list[str]) -> Confusion:
    pairs = zip(answers.truths.tolist(), answers.logits.argmax(dim=-1).tolist(), strict=True)
    counts = Counter((names[truth], names[answer]) for truth, answer in pairs)
    return Confusion(names, counts, tuple(Counter(answers.groups.tolist()).values()))
