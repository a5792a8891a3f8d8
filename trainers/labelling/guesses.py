"""What a model of the labels so far makes of a pile, and how far it can be trusted."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.labelling.choice import MOST_CANDIDATES, worth_labelling
from trainers.labelling.labels_file import Label
from trainers.methods.frozen import FrozenLearner
from trainers.methods.kernel_ridge import first_in_turn, kernel_ridge
from trainers.scoring.confusion import wilson

# So that the model follows a label within a second. `fit` uses more.
MOST_EXAMPLES = 500
# The first labels find the classes. After them, every third photo is drawn at random.
FIRST_CHECK, CHECK_EVERY = 30, 3
FEWEST_CHECKS, LATEST_CHECKS = 5, 30
CHECKS_FOR_A_TREND, NEARLY_ALL = 20, 0.95
REASONS = 2
SEED = 7007


class Question(NamedTuple):
    photo: int
    is_random: bool


class Features:
    def __init__(self, learner: FrozenLearner[Any], embedded: Tensor) -> None:
        self.learner = learner
        self.deciding = learner.deciding(embedded)
        # Without what all the photos share, which among look-alikes hides their differences.
        self.centred = F.normalize(self.deciding[:, -1] - self.deciding[:, -1].mean(dim=0))
        self.shuffled: list[int] = np.random.default_rng(SEED).permutation(len(embedded)).tolist()


class Guesses:
    def __init__(self, features: Features, labels: Mapping[int, Label]) -> None:
        """`labels` are by photo, in the order in which they were given."""
        self.features, self.labels = features, labels
        self.classes = list(dict.fromkeys(each.name for each in labels.values()))
        self.can_guess = len(self.classes) > 1
        if self.can_guess:
            numbers = {name: number for number, name in enumerate(self.classes)}
            truths = torch.tensor([numbers[each.name] for each in labels.values()])
            kept, learner = first_in_turn(truths, MOST_EXAMPLES), features.learner
            self.examples = torch.tensor(list(labels))[kept]
            self.boundary = kernel_ridge(
                features.deciding[self.examples],
                truths[kept],
                len(self.classes),
                learner.config.shrinkage,
                learner.has_rivals,
            )

    def scores(self, photos: list[int]) -> Tensor:
        return self.boundary.scores(self.features.deciding[photos]).sum(dim=1)

    @cached_property
    def _leaders(self) -> tuple[Tensor, Tensor]:
        """Each photo's margin, and its two likeliest classes."""
        scores, classes = self.boundary.scores(self.features.deciding).sum(dim=1).topk(2)
        return scores[:, 0] - scores[:, 1], classes

    def guess(self, photo: int, rank: int = 0) -> str:
        return self.classes[self._leaders[1][photo, rank]] if self.can_guess else ""

    @cached_property
    def by_class(self) -> dict[str, list[int]]:
        """The photos that have no label, by their guess and with the least sure first."""
        found: dict[str, list[int]] = {name: [] for name in self.classes}
        if self.can_guess:
            margins, best = self._leaders[0], self._leaders[1][:, 0].tolist()
            for photo in (x for x in margins.argsort().tolist() if x not in self.labels):
                found[self.classes[best[photo]]].append(photo)
        return found

    def reasons(self, photo: int) -> list[int]:
        """The examples that added most to its guess's lead."""
        terms = self.boundary.terms(self.features.deciding[photo])[:, self._leaders[1][photo]]
        shares, rows = (terms[:, 0] - terms[:, 1]).topk(REASONS)
        return self.examples[rows[shares > 0]].tolist()

    def questions(self, count: int, skipped: frozenset[int] = frozenset()) -> list[Question]:
        """The photos to label next."""
        labels, features = self.labels, self.features
        left = [x for x in features.shuffled if x not in labels and x not in skipped]
        places = range(len(labels), len(labels) + min(count, len(left), MOST_CANDIDATES))
        is_random = [self.can_guess and x >= FIRST_CHECK and not x % CHECK_EVERY for x in places]
        drawn, others = left[: sum(is_random)], left[sum(is_random) :]
        doubt = torch.ones(len(features.shuffled))
        if self.can_guess and len(labels) >= FIRST_CHECK:
            doubt = (-features.learner.scale * self._leaders[0]).sigmoid()
        chosen = worth_labelling(
            features.centred, list(labels), others, doubt, len(places) - len(drawn)
        )
        return [Question((drawn if each else chosen).pop(0), each) for each in is_random]

    @cached_property
    def latest_checks(self) -> list[bool]:
        """Which of the last photos drawn at random it guessed. The others were chosen as hard."""
        checks = [each for each in self.labels.values() if each.guess]
        return [each.guess == each.name for each in checks[-LATEST_CHECKS:]]

    def least_accuracy(self) -> float:
        # No upper end: the model has learnt since, and the hardest photos have left the pile.
        return wilson(100 * sum(latest := self.latest_checks) / len(latest), len(latest))[0]

    def verdict(self) -> list[str]:
        if len(latest := self.latest_checks) < FEWEST_CHECKS:
            return [
                f"How good it is shows after about {FIRST_CHECK + CHECK_EVERY * FEWEST_CHECKS} "
                "labels, since some of the later photos are drawn at random to test it."
            ]
        right, least = sum(latest), self.least_accuracy()
        return [
            f"It guessed {right} of the last {len(latest)} photos that were drawn at random. "
            f"Expect it to get at least {least:.0f} of 100 right in the rest of the pile.",
            f"Do more labels still help? {self.still_helps().capitalize()}.",
        ]

    def still_helps(self) -> str:
        """Whether the later half of the other labels put more of the random photos right."""
        checks = [photo for photo, each in self.labels.items() if each.guess]
        others = [item for item in self.labels.items() if not item[1].guess]
        earlier = Guesses(self.features, dict(others[: len(others) // 2]))
        if len(checks) < CHECKS_FOR_A_TREND or not earlier.can_guess:
            return "cannot tell yet"
        truths = np.array([self.labels[each].name for each in checks])
        before, after = (
            np.array(model.classes)[model.scores(checks).argmax(dim=1).numpy()] == truths
            for model in (earlier, Guesses(self.features, dict(others)))
        )
        mended, spoilt = int((after & ~before).sum()), int((before & ~after).sum())
        if mended - spoilt > (mended + spoilt) ** 0.5:
            return "yes"
        return "no" if mended <= spoilt and after.mean() >= NEARLY_ALL else "cannot tell yet"
