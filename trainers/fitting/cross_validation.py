"""Answering for each example from the others alone."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainers.fitting.examples import Examples
from trainers.methods.frozen import FrozenLearner
from trainers.methods.kernel_ridge import first_in_turn, scores_without
from trainers.scoring.classifier import Solution

MOST_FOLDS = 10
SEED = 7006
Rows = NDArray[np.int64]


class HeldOut(NamedTuple):
    """Answers for photos that had no say in them."""

    rows: Rows
    truths: Tensor
    logits: Tensor
    familiarity: Tensor
    groups: Rows

    @property
    def right(self) -> Tensor:
        return self.logits.argmax(dim=-1) == self.truths

    @property
    def cells(self) -> Rows:
        """Numbered from 0: the photos that have both a class and a group in common."""
        pairs = self.groups * self.logits.shape[1] + self.truths.numpy()
        return np.unique(pairs, return_inverse=True)[1]

    @property
    def weights(self) -> NDArray[np.float64]:
        """They sum to 1. Each class counts alike, and so does each group within it."""
        cells, truths = self.cells, self.truths.numpy()
        in_cell = 1 / np.bincount(cells)[cells]
        in_class = in_cell / np.bincount(truths, in_cell)[truths]
        return np.asarray(in_class / in_class.sum())

    def take(self, chosen: NDArray[Any]) -> "HeldOut":
        return HeldOut(*(column[chosen] for column in self))  # type: ignore[arg-type]


def _spread(objects: Rows) -> Rows:
    """A seeded order that has a photo of every object before a second of any."""
    order, seen = np.random.default_rng(SEED).permutation(len(objects)), Counter[int]()
    turns = []
    for each in objects[order].tolist():
        turns.append(seen[each])
        seen[each] += 1
    return order[np.argsort(turns, kind="stable")]


def _folds(classes: list[Rows], groups: Rows) -> Rows:
    """A fold takes from every class alike. A group lies in one, or its photos would be easy."""
    rng, fold_of = np.random.default_rng(SEED), dict[int, int]()
    for rows in classes:
        own = rng.permutation(np.unique(groups[rows])).tolist()
        filled = np.bincount([fold_of[x] for x in own if x in fold_of], minlength=MOST_FOLDS)
        for group in (each for each in own if each not in fold_of):
            fold_of[group] = int(filled.argmin())
            filled[fold_of[group]] += 1
    return np.array([fold_of[each] for each in groups.tolist()])


class CrossValidation:
    """Of the very boundary that the model keeps, which is its `solution`."""

    def __init__(self, learner: FrozenLearner[Any], examples: Examples) -> None:
        self.learner, self.embedded = learner, examples.embedded
        self.groups, self.objects = examples.groups.numpy(), examples.objects.numpy()
        classes = list(examples.by_class.values())
        self.labels = torch.from_numpy(np.repeat(np.arange(len(classes)), list(map(len, classes))))
        order = torch.from_numpy(_spread(self.objects))
        deciders = order[first_in_turn(self.labels[order])].sort().values
        self.solution = Solution.of(learner, self.embedded, self.labels, deciders)
        self.deciders, labels = deciders.numpy(), self.labels.numpy()
        folds = _folds(classes, self.groups)
        # For each round, which examples are asked about. A class cannot lose all that decide.
        self.rounds: list[NDArray[np.bool_]] = []
        for fold in np.unique(folds):
            spared = labels[self.deciders][folds[self.deciders] != fold]
            if (asked := (folds == fold) & np.isin(labels, spared)).any():
                self.rounds.append(asked)

    def _held_out(self, rounds: list[NDArray[np.bool_]], scores: list[Tensor]) -> HeldOut:
        rows, joined = np.concatenate(list(map(np.flatnonzero, rounds))), torch.cat(scores)
        logits, best = self.learner.scale * joined, joined.amax(dim=-1)
        return HeldOut(rows, self.labels[rows], logits, best, self.groups[rows])

    def held_out(self) -> HeldOut | None:
        """None if no class can spare a photo."""
        if not self.rounds:
            return None
        learner, embedded, labels = self.learner, self.embedded, self.labels
        masks = list(map(torch.from_numpy, self.rounds))
        rounds = [(x[self.deciders].nonzero()[:, 0], learner.deciding(embedded[x])) for x in masks]
        boundary, shrinkage = self.solution.boundary(learner, embedded), learner.config.shrinkage
        scores = scores_without(boundary, labels[self.deciders], shrinkage, rounds)
        nearness = [
            learner.nearness(learner.class_means(embedded[~x], labels[~x]), embedded[x])
            for x in masks
        ]
        found = self._held_out(self.rounds, scores)
        return found._replace(familiarity=found.familiarity + torch.cat(nearness))

    def known_objects(self, asked: NDArray[np.bool_]) -> list[Rows]:
        """For each class, those that decide in that round."""
        rows = self.deciders[~asked[self.deciders]]
        ends = np.bincount(self.labels.numpy()[rows]).cumsum()[:-1]
        return [np.unique(each) for each in np.split(self.objects[rows], ends)]

    def from_fewer(
        self, rounds: list[NDArray[np.bool_]], most: int | None, rng: np.random.Generator
    ) -> HeldOut:
        """From that many objects of each class, or else from half. The logits alone count."""
        learner, scores = self.learner, []
        for asked in rounds:
            rows = self.deciders[~asked[self.deciders]]
            known = self.known_objects(asked)
            kept = [rng.permutation(x)[: most or (len(x) + 1) // 2] for x in known]
            rows = rows[np.isin(self.objects[rows], np.concatenate(kept))]
            boundary = learner.boundary(self.embedded[rows], self.labels[rows], len(known))
            queries = learner.deciding(self.embedded[np.flatnonzero(asked)])
            scores.append(boundary.scores(queries).sum(dim=1))
        return self._held_out(rounds, scores)
