"""Explaining a frozen encoder's answer by its sealed regions, beside the examples' likest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from trainers.common.drawing import BLUE, ORANGE, PHONE_INCHES, PINK, short, show_photo
from trainers.config.patches import PATCHES
from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.explain.by_concepts import margin_shares, mean_places, part_hits, part_masks
from trainers.explain.by_patches import PatchEvidence, patch_findings
from trainers.explain.concept_evidence import Concept, ConceptEvidence, Sighting
from trainers.explain.explainer import Evidence, Explainer, Findings, Photos
from trainers.explain.regions import Points, crop
from trainers.methods.frozen import FrozenLearner, centres_of, features_of
from trainers.scoring.classifier import Classifier, FrozenClassifier

# Patches shown beside each, of the winning class and of the runner-up.
LIKEST = (2, 1)


@dataclass(frozen=True)
class WindowEvidence(Evidence):
    # [patches, 2]
    centres: Points
    side: float
    # For each patch: the class of an example's patch that is like it, and that patch.
    likest: list[list[tuple[str, Sighting]]]

    def figure(self, photos: Photos, image: int, label: str) -> Figure:
        figure, photo = Figure((PHONE_INCHES, 7.6), layout="constrained"), photos(image)
        grid = figure.add_gridspec(4, 1 + sum(LIKEST), height_ratios=(2.8, 1, 1, 1))
        show_photo(whole := figure.add_subplot(grid[0, :]), photo)
        for row, colour in enumerate((BLUE, ORANGE, PINK)):
            centre, side = self.centres[row], self.side
            whole.add_patch(Rectangle(centre - side / 2, side, side, fill=False, ec=colour, lw=2.5))
            shown = [("this photo", Sighting(image, centre)), *self.likest[row]]
            for column, (heading, seen) in enumerate(shown):
                axes = figure.add_subplot(grid[row + 1, column])
                show_photo(axes, crop(photos(seen.image), seen.place, side))
                if not column:
                    axes.add_patch(Rectangle((0, 0), 1, 1, fill=False, ec=colour, lw=6))
                if not row:
                    axes.set_title(short(heading, 19), size=7.5)
        figure.supxlabel(
            "The answer rests on these three patches alone. Beside each are the\n"
            "most similar patches in the examples of the two classes named above them.",
            size=8,
        )
        return figure


def _on_the_photo(classifier: Classifier, embedded: Tensor) -> Points:
    return classifier.source.preprocessing.on_the_photo(centres_of(embedded).cpu().numpy())


def _side(learner: FrozenLearner[Any], classifier: Classifier) -> float:
    how = classifier.source.preprocessing
    return learner.side * how.size / how.side


class WindowExplainer(Explainer[FrozenLearner[Any]]):
    """For a learner whose last regions are its patches."""

    def evidence(self, classifier: Classifier, image: int) -> Evidence:
        side = _side(self.learner, classifier)
        if not isinstance(classifier, FrozenClassifier):
            query = self.learner.encode(classifier.source.test_views(np.array([image])).images)
            return PatchEvidence(_on_the_photo(classifier, query[:, -PATCHES:]), side)
        query = classifier.embed(np.array([image]))
        (leaders,), _ = margin_shares(classifier.shares(query), self.rival)
        patches = query[0, -PATCHES:]
        likest: list[list[tuple[str, Sighting]]] = [[] for _ in patches]
        for way, count in zip(leaders.tolist(), LIKEST, strict=True):
            theirs = classifier.embedded[way][:, -PATCHES:].flatten(0, 1)
            places, owners = _on_the_photo(classifier, theirs), classifier.examples[way]
            ranked = (features_of(patches) @ features_of(theirs).T).topk(count).indices.tolist()
            for shown, rows in zip(likest, ranked, strict=True):
                seen = (Sighting(int(owners[row // len(patches)]), places[row]) for row in rows)
                shown += [(classifier.names[way], each) for each in seen]
        return WindowEvidence(_on_the_photo(classifier, patches), side, likest)

    def findings(
        self, views: Views, episode: tuple[Tensor, Tensor], rng: np.random.Generator
    ) -> Findings:
        size, side = views.images.shape[-1], self.learner.side
        corners = (centres_of(episode[1][0, :, -PATCHES:]) - side / 2) * size
        return patch_findings(views, corners.round(), round(side * size), rng)


class VoteExplainer(Explainer[FrozenLearner[Any]]):
    """For a learner whose regions are the named parts."""

    def evidence(self, classifier: Classifier, image: int) -> ConceptEvidence:
        assert isinstance(classifier, FrozenClassifier)
        query = classifier.embed(np.array([image]))
        (leaders,), (shares,) = margin_shares(classifier.shares(query), self.rival)

        def likest(way: int) -> list[Sighting]:
            theirs, images = classifier.embedded[way], classifier.examples[way]
            rows = (features_of(theirs) * features_of(query)).sum(dim=-1).argmax(dim=0).tolist()
            places = _on_the_photo(classifier, theirs)
            return [Sighting(int(images[row]), places[row, part]) for part, row in enumerate(rows)]

        own = [Sighting(image, place) for place in _on_the_photo(classifier, query[0])]
        first, second = map(likest, leaders.tolist())
        concepts = [
            Concept(name, float(shares[n]), (own[n], first[n], second[n]))
            for n, name in enumerate(self.learner.part_names)
        ]
        runner_up, side = classifier.names[int(leaders[1])], _side(self.learner, classifier)
        sealed = self.learner.is_sealed
        return ConceptEvidence(runner_up, float(shares.sum()), concepts, side, sealed)

    def prepare_scores(self, loader: Loader) -> None:
        self.mean_places = mean_places(loader)

    def findings(
        self, views: Views, episode: tuple[Tensor, Tensor], rng: np.random.Generator
    ) -> Findings:
        places = centres_of(episode[1][0])
        _, shares = margin_shares(self.learner.concept_logits(*episode)[0])
        masks = part_masks(places, shares, views.images.shape[-1], rng)
        return Findings(*masks, part_hits(views, places, self.mean_places))
