"""How often a model is right when each class counts alike, and each group once."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trainers.fitting.cross_validation import MOST_FOLDS, HeldOut
from trainers.scoring.confusion import Confusion, wilson

# Cross-validated photos answer for one another, so their mistakes come together. Each is then
# worth this much of a new photo. With 1, intervals held the truth in 84% of the tuning draws.
CROSS_VALIDATED_WORTH = 0.6
# The share of its mistakes that twice the examples usually mend.
USUALLY_MENDED = 0.25


def _understated(answers: HeldOut, recalls: list[float]) -> float:
    """In points. The model has a fold more of each class than any held-out answer came from."""
    firsts = np.unique(answers.cells, return_index=True)[1]
    folds = np.unique(answers.truths.numpy()[firsts], return_counts=True)[1].clip(2, MOST_FOLDS)
    return USUALLY_MENDED * float(np.mean(np.log2(folds / (folds - 1)) * np.subtract(100, recalls)))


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
    def of(cls, answers: HeldOut, names: list[str], cross_validated: bool = False) -> "Score":
        weights, truths = answers.weights, answers.truths.numpy()
        earned = 100 * weights * answers.right.numpy()
        totals, sizes = np.bincount(truths, earned), np.bincount(truths, weights)
        recalls = {names[x]: float(totals[x] / sizes[x]) for x in np.unique(truths)}
        # As many groups of equal weight would tell as much (Kish, 1965).
        count = 1 / float((np.bincount(answers.groups, weights) ** 2).sum())
        accuracy, groups = float(earned.sum()), len(np.unique(answers.groups))
        low, high = wilson(accuracy, count)
        if cross_validated:
            at_best = accuracy + _understated(answers, list(recalls.values()))
            count *= CROSS_VALIDATED_WORTH
            low, high = wilson(accuracy, count)[0], wilson(at_best, count)[1]
        return cls(accuracy, (low, high), 100 / len(names), recalls, groups)


def confusion_of(answers: HeldOut, names: list[str]) -> Confusion:
    pairs = zip(answers.truths.tolist(), answers.logits.argmax(dim=-1).tolist(), strict=True)
    counts = Counter((names[truth], names[answer]) for truth, answer in pairs)
    return Confusion(names, counts, tuple(Counter(answers.groups.tolist()).values()))
