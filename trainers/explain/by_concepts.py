"""Explaining by named concepts, whose shares add up to the winner's lead."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.data.labelled import whole_classes
from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.explain.concept_evidence import WHOLE_IMAGE, Concept, ConceptEvidence, Sighting
from trainers.explain.explainer import Explainer, Findings
from trainers.explain.kinds import PART_SIDE, PCK_RADIUS
from trainers.explain.regions import squares
from trainers.methods.concepts import ConceptLearner, annotated_places
from trainers.scoring.accuracy import in_batches
from trainers.scoring.classifier import Classifier


def margin_shares(concept_logits: Tensor, rival: int | None = None) -> tuple[Tensor, Tensor]:
    """From [n, concepts, ways]: the winner and its rival [n, 2], and the shares [n, concepts]."""
    leaders = concept_logits.sum(dim=1).argsort(dim=-1, descending=True, stable=True)[:, :2]
    if rival is not None:
        leaders[:, 1] = rival
    first, second = concept_logits.take_along_dim(leaders[:, None], dim=-1).unbind(dim=-1)
    return leaders, first - second


def part_masks(
    places: Tensor, shares: Tensor, size: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """A square around the part with the largest share, and one around any part."""
    by_chance = torch.from_numpy(rng.random(places.shape[:2], np.float32)).to(places.device)

    def around_the_first(ranking: Tensor) -> Tensor:
        first = torch.where(places[..., 0].isnan(), -torch.inf, ranking).argmax(dim=1)
        centres = places.take_along_dim(first[:, None, None], dim=1)
        # Kept inside the view, so that every part loses the same area.
        corners = (centres - PART_SIDE / 2).clamp(0, 1 - PART_SIDE) * size
        return squares(corners, round(PART_SIDE * size), size)

    return around_the_first(shares), around_the_first(by_chance)


def mean_places(loader: Loader) -> Tensor:
    """[parts, 2]: the guess of a detector that looks at nothing."""
    # A set that is only tested on may have no base classes.
    classes = loader.catalog.drawn_from("base", loader.config) or loader.catalog.classes
    images = whole_classes(classes).images
    places = [annotated_places(loader.test_views(each)) for each in in_batches(images)]
    return torch.cat(places).nanmean(dim=0)


def part_hits(views: Views, places: Tensor, usual: Tensor) -> dict[str, Tensor]:
    guesses = {"pck": places, "pck_mean_place": usual}
    return {name: (x - views.parts).norm(dim=-1) <= PCK_RADIUS for name, x in guesses.items()}


class ConceptExplainer(Explainer[ConceptLearner[Any]]):
    def evidence(self, classifier: Classifier, image: int) -> ConceptEvidence:
        learner, source, support = self.learner, classifier.source, classifier.support
        views = source.test_views(np.array([image]))
        query = learner.embed(views).as_query[None]
        (leaders,), (shares,) = margin_shares(learner.concept_logits(support, query)[0], self.rival)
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
        side = PART_SIDE * source.preprocessing.size / source.preprocessing.side
        runner_up = classifier.names[int(leaders[1])]
        return ConceptEvidence(runner_up, float(shares.sum()), concepts, side)

    def findings(
        self, views: Views, episode: tuple[Tensor, Tensor], rng: np.random.Generator
    ) -> Findings:
        learner = self.learner
        places = learner.locate(views).as_query
        _, shares = margin_shares(learner.concept_logits(*episode)[0])
        masks = part_masks(places, shares[:, : learner.part_count], views.images.shape[-1], rng)
        return Findings(*masks, self.hits(views, places))

    def hits(self, views: Views, places: Tensor) -> dict[str, Tensor]:
        """None, since places that were given cannot be wrong."""
        return {}


class FoundPartsExplainer(ConceptExplainer):
    def prepare_scores(self, loader: Loader) -> None:
        self.mean_places = mean_places(loader)

    def hits(self, views: Views, places: Tensor) -> dict[str, Tensor]:
        return part_hits(views, places, self.mean_places)
