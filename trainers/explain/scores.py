"""How good a method's explanations are, beside controls. Each score is in percent, an episode."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.data.episodes import episodes_of
from trainers.data.labelled import whole_classes
from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.evaluation import embed_all, in_batches, scoring
from trainers.explain.evidence import margin_shares
from trainers.explain.names import EPISODES, PART_SIDE, PCK_RADIUS, QUERIES
from trainers.methods.base import Learner
from trainers.methods.centre_patches.learner import centre_corners
from trainers.methods.comet.concepts import ConceptLearner, annotated_places
from trainers.methods.losses import class_labels
from trainers.methods.patches import PatchLearner, last_corner, patch_side

CONTROL_SEED = 7005

# Scores as [n, parts] of hits, and the pixels to remove: those ranked highest, and the control's.
Findings = tuple[dict[str, Tensor], tuple[Tensor, Tensor]]


def squares(corners: Tensor, side: float, size: int) -> Tensor:
    """[n, size, size]: the pixels in any square at [n, squares, 2]. One at NaN has none."""
    offsets = torch.arange(size, device=corners.device) + 0.5 - corners[..., None]
    columns, rows = ((offsets >= 0) & (offsets < side)).unbind(dim=2)
    return (rows[..., None] & columns[:, :, None]).any(dim=1)


def covered(views: Views, corners: Tensor) -> Tensor:
    size = views.images.shape[-1]
    offsets = views.parts[:, :, None] * size - corners[:, None]
    return ((offsets >= 0) & (offsets <= patch_side(size))).all(dim=-1).any(dim=-1)


def _of_patches(learner: PatchLearner[Any], views: Views, rng: np.random.Generator) -> Findings:
    images, size = views.images, views.images.shape[-1]
    corners = learner.corners(images)
    anywhere = torch.from_numpy(rng.integers(last_corner(size) + 1, size=corners.shape))
    hits = {
        "coverage": covered(views, corners),
        "coverage_random": covered(views, anywhere.to(images.device)),
        "coverage_centre": covered(views, centre_corners(images)),
    }
    ranked = squares(corners, patch_side(size), size)
    # Moved and wrapped round, so that the control removes the very same area.
    moved = [each.roll(rng.integers(size, size=2).tolist(), (0, 1)) for each in ranked]
    return hits, (ranked, torch.stack(moved))


def _mean_places(loader: Loader) -> Tensor:
    """[parts, 2] over the base images: the guess of a detector that looks at nothing."""
    images = whole_classes(loader.catalog.split("base")).images
    places = [annotated_places(loader.test_views(each)) for each in in_batches(images)]
    return torch.cat(places).nanmean(dim=0)


def _of_concepts(
    learner: ConceptLearner[Any],
    views: Views,
    episode: tuple[Tensor, Tensor],
    usual: Tensor | None,
    rng: np.random.Generator,
) -> Findings:
    places, size = learner.locate(views).as_query, views.images.shape[-1]
    _, shares = margin_shares(learner.concept_logits(*episode)[0])
    by_chance = torch.from_numpy(rng.random(places.shape[:2], np.float32)).to(places.device)

    def around_the_first(ranking: Tensor) -> Tensor:
        first = torch.where(places[..., 0].isnan(), -torch.inf, ranking).argmax(dim=1)
        centres = places.take_along_dim(first[:, None, None], dim=1)
        # Kept inside the view, so that every part loses the same area.
        corners = (centres - PART_SIDE / 2).clamp(0, 1 - PART_SIDE) * size
        return squares(corners, round(PART_SIDE * size), size)

    guesses = {} if usual is None else {"pck": places, "pck_mean_place": usual}
    hits = {name: (each - views.parts).norm(dim=-1) <= PCK_RADIUS for name, each in guesses.items()}
    return hits, (around_the_first(shares[:, : learner.part_count]), around_the_first(by_chance))


def _accuracy(learner: Learner[Any], support: Tensor, queries: Tensor) -> float:
    guesses = learner.score(support, queries)[0].argmax(dim=-1)
    labels = class_labels(support.shape[1], len(guesses), guesses.device)
    return 100 * int((guesses == labels).sum()) / len(guesses)


def _faithfulness(
    learner: Learner[Any],
    views: Views,
    episode: tuple[Tensor, Tensor],
    masks: tuple[Tensor, Tensor],
) -> dict[str, float]:
    """The whole model runs again on each query, with those pixels a mean grey."""
    before, lost = _accuracy(learner, *episode), []
    for mask in masks:
        queries = learner.embed(replace(views, images=views.images * ~mask[:, None])).as_query
        lost.append(before - _accuracy(learner, episode[0], queries[None]))
    return {"lost_ranked": lost[0], "lost_random": lost[1], "faithfulness": lost[0] - lost[1]}


def explanation_scores(learner: Learner[Any], loader: Loader) -> dict[str, list[float]]:
    """A score against true parts leaves out an episode whose queries show none."""
    config, shots, rng = learner.config, learner.config.shots, np.random.default_rng(CONTROL_SEED)
    episodes = episodes_of(loader.catalog, "novel", config)[:EPISODES, :, : shots + QUERIES]
    images, rows = np.unique(episodes, return_inverse=True)
    scores = defaultdict(list)
    with scoring(learner):
        embedded = embed_all(learner, loader, images)
        usual = _mean_places(loader) if config.explains_by == "found parts" else None
        for each in rows.reshape(episodes.shape):
            known, asked = each[:, :shots], each[:, shots:].ravel()
            views = loader.test_views(images[asked])
            episode = embedded.as_support[known][None], embedded.as_query[asked][None]
            if isinstance(learner, PatchLearner):
                hits, masks = _of_patches(learner, views, rng)
            else:
                assert isinstance(learner, ConceptLearner)
                hits, masks = _of_concepts(learner, views, episode, usual, rng)
            found = _faithfulness(learner, views, episode, masks)
            if views.visible.any():
                found |= {k: 100 * float(hits[k][views.visible].float().mean()) for k in hits}
            for name, value in found.items():
                scores[name].append(round(value, 3))
    return dict(scores)
