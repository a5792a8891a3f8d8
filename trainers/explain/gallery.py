"""Pictures of a test's answers: the first two that were right, and the first two that were not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.explain.pictures import draw
from trainers.methods.base import Learner
from trainers.scoring.classifier import Classifier, classifier_for

EACH_OUTCOME = 2
MOST_EPISODES = 10
IMAGES_A_ROUND = 20


def _rounds(
    learner: Learner[Any], loader: Loader
) -> Iterator[tuple[Classifier, NDArray[np.int64], NDArray[np.int64]]]:
    """Each a classifier, some images and their classes, in an order that every method shares."""
    config, catalog, rng = learner.config, loader.catalog, np.random.default_rng(0)
    if config.classifies:
        tested = loader.labelled("novel")
        for rows in np.array_split(rng.permutation(len(tested.images)), MOST_EPISODES):
            if len(rows):
                yield Classifier(learner, loader, {}), *tested.take(rows[:IMAGES_A_ROUND])
        return
    names = {image: each.name for each in catalog.classes for image in each.images}
    for episode in episodes_of(catalog, "novel", config)[:MOST_EPISODES]:
        support, queries = np.split(episode, [config.tested_shots], axis=1)
        rows = rng.permutation(queries.size)[:IMAGES_A_ROUND]
        classifier = classifier_for(learner, loader, {names[each[0]]: each for each in support})
        yield classifier, queries.ravel()[rows], rows // config.test_queries


def gallery(learner: Learner[Any], loader: Loader) -> dict[str, bytes]:
    """By names such as "wrong-1". An episode gives at most one of each outcome."""
    pictures: dict[str, list[bytes]] = {"right": [], "wrong": []}
    for classifier, images, labels in _rounds(learner, loader):
        probabilities, guesses = classifier.logits(images).softmax(dim=-1).cpu().max(dim=-1)
        right, names = guesses.numpy() == labels, classifier.names
        for outcome, fitting in (("right", right), ("wrong", ~right)):
            if fitting.any() and len(pictures[outcome]) < EACH_OUTCOME:
                row = int(fitting.argmax())
                image, truth = int(images[row]), names[labels[row]]
                answer = names[guesses[row]], float(probabilities[row])
                pictures[outcome].append(draw(classifier, image, answer, truth))
        if min(map(len, pictures.values())) == EACH_OUTCOME:
            break
    return {f"{key}-{n}": each for key in pictures for n, each in enumerate(pictures[key], 1)}
