"""Explaining a frozen encoder's answer by its examples, over which its score is an exact sum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from trainers.common.drawing import BLUE, ORANGE, PHONE_INCHES, short, show_photo
from trainers.explain.by_concepts import margin_shares
from trainers.explain.explainer import Evidence, Photos
from trainers.scoring.classifier import FrozenClassifier

SHOWN = 3


class Witness(NamedTuple):
    image: int
    label: str
    # Of the answer's lead over its rival, in logits.
    share: float


@dataclass(frozen=True)
class ExampleEvidence(Evidence):
    rival: str
    lead: float
    # Those that counted most for the answer, and most against it.
    supporting: list[Witness]
    opposing: list[Witness]

    def figure(self, photos: Photos, image: int, label: str) -> Figure:
        figure = Figure((PHONE_INCHES, 7.2), layout="constrained")
        top, *rows = figure.subfigures(3, 1, height_ratios=(1.4, 1, 1), squeeze=False).ravel()
        show_photo(top.add_subplot(), photos(image))
        sides = (self.supporting, label, BLUE), (self.opposing, self.rival, ORANGE)
        for row, (witnesses, favoured, colour) in zip(rows, sides, strict=True):
            row.suptitle(f"Most for {short(favoured, 40)}", color=colour, weight="bold")
            for column, each in enumerate(witnesses):
                show_photo(axes := row.add_subplot(1, SHOWN, column + 1), photos(each.image))
                axes.set_title(f"{each.share:+.2f}  {short(each.label, 16)}", size=8)
        rest = self.lead - sum(each.share for each in (*self.supporting, *self.opposing))
        figure.supxlabel(
            f"Each example adds its number to the answer's lead, which is {self.lead:.2f}.\n"
            f"The examples that are not shown add {rest:+.2f} together.",
            size=8,
        )
        return figure


def example_evidence(classifier: FrozenClassifier, image: int, rival: int | None) -> Evidence:
    learner, query = classifier.learner, classifier.embed(np.array([image]))
    (leaders,), _ = margin_shares(classifier.shares(query), rival)
    terms = classifier.boundary.terms(learner.deciding(query)[0])[:, leaders]
    shares = (classifier.sharpness * learner.scale * (terms[:, 0] - terms[:, 1])).tolist()
    images, labels = np.concatenate(classifier.examples), classifier.labels.tolist()
    ranked = sorted(zip(shares, classifier.deciders.tolist(), strict=True), reverse=True)
    witnesses = [Witness(int(images[row]), classifier.names[labels[row]], x) for x, row in ranked]
    return ExampleEvidence(
        classifier.names[int(leaders[1])],
        sum(shares),
        [each for each in witnesses[:SHOWN] if each.share > 0],
        [each for each in witnesses[::-1][:SHOWN] if each.share < 0],
    )
