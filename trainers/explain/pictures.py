"""An answer's explanation as a PNG."""

import math
from functools import cache

from PIL import Image

from trainers.common.drawing import short, shrunk, style, to_png
from trainers.explain.by_examples import example_evidence
from trainers.explain.explainer import Evidence, explainer_of
from trainers.scoring.accuracy import scoring
from trainers.scoring.classifier import Classifier, FrozenClassifier


def evidence_for(classifier: Classifier, image: int, rival: int | None = None) -> Evidence:
    with scoring(classifier.learner):
        if isinstance(classifier, FrozenClassifier) and not classifier.learner.config.explains_by:
            return example_evidence(classifier, image, rival)
        explainer = explainer_of(classifier.learner)
        explainer.rival = rival
        return explainer.evidence(classifier, image)


def draw(
    classifier: Classifier, image: int, answer: tuple[str, float], truth: str | None = None
) -> bytes:
    """`answer` is a class and its probability. A wrong one is set against the truth."""

    @cache
    def photo(number: int) -> Image.Image:
        return shrunk(classifier.source.photo(number))

    label, probability = answer
    title = short(label, 45) + ("" if math.isnan(probability) else f" ({probability:.0%})")
    if truth is not None:
        title += "\nright" if truth == label else f"\nwrong: it is {short(truth, 35)}"
    rival = None if truth in (None, label) else classifier.names.index(truth)
    with style():
        figure = evidence_for(classifier, image, rival).figure(photo, image, label)
        figure.suptitle(title, size=11, weight="bold")
        return to_png(figure)
