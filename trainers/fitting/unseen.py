"""Which labelled photos are a fair test of a classifier: those with no twin among its examples."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from trainers.data.photos.file_facts import facts_about
from trainers.data.photos.images import taken_at
from trainers.data.reading import each_file
from trainers.data.twins.alignment import sketch
from trainers.data.twins.search import Sightings, find_twins
from trainers.scoring.classifier import Classifier, FrozenClassifier
from trainers.scoring.new_photos import NewPhotos


class Unseen(NamedTuple):
    files: set[Path]
    # How many of them show each object.
    group_sizes: tuple[int, ...]


def unseen_among(
    classifier: Classifier, hashes: list[str], asked: NDArray[np.int64], labels: list[str]
) -> Unseen:
    """`hashes` are the examples', and `labels` those of the asked photos."""
    photos, features = classifier.source, None
    assert isinstance(photos, NewPhotos)
    examples = zip(classifier.names, classifier.examples, strict=False)
    known = {int(image): name for name, images in examples for image in images}
    images, files = [*known, *asked.tolist()], [photos.files[image] for image in asked]
    if isinstance(classifier, FrozenClassifier):
        embedded = torch.cat([*classifier.embedded, classifier.embed(asked)])
        features = classifier.learner.characteristic(embedded).flatten(1).cpu().numpy()
    sightings = Sightings(
        [photos.files[image] for image in images],
        [*known.values(), *labels],
        hashes + [each.sha256 for each in each_file(facts_about, files)],
        np.stack(each_file(lambda x: sketch(Image.fromarray(photos.square(x)[0])), images)),
        np.array([np.nan] * len(known) + each_file(taken_at, files)),
        features,
    )
    # An object has the number of its first photo, and the examples come first.
    objects = zip(files, find_twins(sightings)[len(known) :].tolist(), strict=True)
    new = {path: each for path, each in objects if each >= len(known)}
    return Unseen(set(new), tuple(Counter(new.values()).values()))
