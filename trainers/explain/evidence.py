"""What one answer rested on. Places are shares of the photo's width and height."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainers.classifier import Classifier
from trainers.evaluation import scoring
from trainers.methods.comet.concepts import ConceptLearner
from trainers.methods.patches import PatchLearner, patch_side

WHOLE_IMAGE = "whole image"

Points = NDArray[np.float32]


@dataclass(frozen=True)
class PatchEvidence:
    # [stops, patches, 2] of the patches' centres. The last stop is what was classified.
    paths: Points
    side: float


@dataclass(frozen=True)
class Sighting:
    image: int
    # NaN where the average of its whole map was used.
    place: Points


@dataclass(frozen=True)
class Concept:
    name: str
    # Of the winner's lead in logits. The shares of all concepts add up to that lead.
    share: float
    # In the query, and in the nearest example of the winner and of the runner-up.
    sightings: tuple[Sighting, Sighting, Sighting]


@dataclass(frozen=True)
class ConceptEvidence:
    runner_up: str
    margin: float
    concepts: list[Concept]


def margin_shares(concept_logits: Tensor) -> tuple[Tensor, Tensor]:
    """From [n, concepts, ways]: the two leading classes [n, 2], and the shares [n, concepts]."""
    leaders = concept_logits.sum(dim=1).argsort(dim=-1, descending=True, stable=True)[:, :2]
    first, second = concept_logits.take_along_dim(leaders[:, None], dim=-1).unbind(dim=-1)
    return leaders, first - second


def _patches(learner: PatchLearner[Any], classifier: Classifier, image: int) -> PatchEvidence:
    source, size = classifier.source, learner.config.image_size
    corners = learner.paths(source.test_views(np.array([image])).images)[0]
    centres = ((corners + patch_side(size) / 2) / size).cpu().numpy()
    preprocessing = source.preprocessing
    return PatchEvidence(preprocessing.on_the_photo(centres), patch_side(size) / preprocessing.side)


def _concepts(learner: ConceptLearner[Any], classifier: Classifier, image: int) -> ConceptEvidence:
    source, support = classifier.source, classifier.support
    views = source.test_views(np.array([image]))
    query = learner.embed(views).as_query[None]
    (leaders,), (shares,) = margin_shares(learner.concept_logits(support, query)[0])
    located = bool(learner.reads_places(support, query))

    def sighting(image: int, places: Tensor, concept: int) -> Sighting:
        known = located and concept < len(places)
        place = places[concept].cpu().numpy() if known else np.full(2, np.nan, np.float32)
        return Sighting(int(image), source.preprocessing.on_the_photo(place))

    def nearest(way: int) -> list[Sighting]:
        # Each example as an episode of its own, with one class of one shot.
        alone = classifier.embedded[way][:, None, None]
        asked = query.expand(len(alone), *query.shape[1:])
        logits = learner.concept_logits(alone, asked)[:, 0, :, 0]
        if located:
            logits = torch.where(learner.reads_places(alone, asked), logits, -torch.inf)
        chosen = classifier.examples[way][logits.argmax(dim=0).cpu().numpy()]
        images, rows = np.unique(chosen, return_inverse=True)
        places = learner.locate(source.test_views(images)).as_support
        return [sighting(images[row], places[row], concept) for concept, row in enumerate(rows)]

    places, rivals = learner.locate(views).as_query[0], map(nearest, leaders.tolist())
    names = (*learner.part_names, WHOLE_IMAGE)
    concepts = [
        Concept(names[n], float(share), (sighting(image, places, n), first, second))
        for n, (share, first, second) in enumerate(zip(shares, *rivals, strict=True))
    ]
    return ConceptEvidence(classifier.names[int(leaders[1])], float(shares.sum()), concepts)


def evidence_for(classifier: Classifier, image: int) -> PatchEvidence | ConceptEvidence:
    with scoring(learner := classifier.learner):
        if isinstance(learner, PatchLearner):
            return _patches(learner, classifier, image)
        assert isinstance(learner, ConceptLearner)
        return _concepts(learner, classifier, image)
