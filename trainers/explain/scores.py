"""How good a method's explanations are, beside controls. Each score is in percent, an episode."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.explain.explainer import explainer_of
from trainers.explain.kinds import EPISODES, QUERIES
from trainers.methods.base import Learner
from trainers.methods.losses import class_labels
from trainers.scoring.accuracy import embed_all, scoring

CONTROL_SEED = 7005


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
    """Each query is scored again with those pixels a mean grey, and at the same places.

    A method that looked elsewhere instead would be scored on another explanation than it gave.
    """
    before, lost = _accuracy(learner, *episode), []
    for mask in masks:
        queries = learner.embed_in_place(
            replace(views, images=views.images * ~mask[:, None]), views
        )
        lost.append(before - _accuracy(learner, episode[0], queries[None]))
    return {"lost_ranked": lost[0], "lost_random": lost[1], "faithfulness": lost[0] - lost[1]}


def explanation_scores(learner: Learner[Any], loader: Loader) -> dict[str, list[float]]:
    """A score against true parts leaves out an episode whose queries show none."""
    config, rng = learner.config, np.random.default_rng(CONTROL_SEED)
    shots = config.tested_shots
    episodes = episodes_of(loader.catalog, "novel", config)[:EPISODES, :, : shots + QUERIES]
    images, rows = np.unique(episodes, return_inverse=True)
    scores = defaultdict(list)
    with scoring(learner):
        embedded = embed_all(learner, loader, images)
        explainer = explainer_of(learner)
        explainer.prepare_scores(loader)
        for each in rows.reshape(episodes.shape):
            known, asked = each[:, :shots], each[:, shots:].ravel()
            views = loader.test_views(images[asked])
            episode = embedded.as_support[known][None], embedded.as_query[asked][None]
            ranked, by_chance, hits = explainer.findings(views, episode, rng)
            found = _faithfulness(learner, views, episode, (ranked, by_chance))
            if views.visible.any():
                found |= {k: 100 * float(hits[k][views.visible].float().mean()) for k in hits}
            for name, value in found.items():
                scores[name].append(round(value, 3))
    return dict(scores)
