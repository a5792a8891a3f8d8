"""A learner with examples of some classes, of which each may have any number."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainers.methods.base import Learner
from trainers.methods.frozen import FrozenLearner
from trainers.methods.kernel_ridge import Boundary, first_in_turn
from trainers.scoring.accuracy import Source, embed_all, in_batches, scoring


class Classifier:
    def __init__(
        self, learner: Learner[Any], source: Source, examples: Mapping[str, NDArray[np.int64]]
    ) -> None:
        """With no examples, a classification model answers with the classes that it trained on."""
        self.learner, self.source = learner, source
        self.names = list(examples or learner.class_names)
        self.examples = list(examples.values())
        if not examples:
            return
        counts = [len(images) for images in self.examples]
        learner.check_support(len(counts), max(counts))
        with scoring(learner):
            embedded = embed_all(learner, source, np.concatenate(self.examples))
        self.embedded = embedded.as_support.split(counts)
        self.support = torch.stack([self._evened(each, counts) for each in self.embedded])[None]

    def _evened(self, embedded: Tensor, counts: list[int]) -> Tensor:
        """As long as every other class's, so that no class counts for more by being larger."""
        if self.learner.averages_support and len(set(counts)) > 1:
            return embedded.nanmean(dim=0, keepdim=True)
        return embedded[torch.arange(max(counts)) % len(embedded)]

    def logits(self, images: NDArray[np.int64]) -> Tensor:
        """[n, classes]. A transductive learner sees these images together."""
        learner, source = self.learner, self.source
        with scoring(learner):
            if self.examples:
                queries = embed_all(learner, source, images).as_query
                return learner.score(self.support, queries[None])[0]
            return torch.cat([learner.classify(source.test_views(x)) for x in in_batches(images)])


class Solution(NamedTuple):
    """What solving for a boundary adds to the examples."""

    # Of the examples that decide.
    rows: Tensor
    weights: Tensor

    @classmethod
    def of(
        cls,
        learner: FrozenLearner[Any],
        embedded: Tensor,
        labels: Tensor,
        rows: Tensor | None = None,
    ) -> "Solution":
        rows = first_in_turn(labels) if rows is None else rows
        found = learner.boundary(embedded[rows], labels[rows], int(labels.max()) + 1)
        return cls(rows, found.weights)

    def boundary(self, learner: FrozenLearner[Any], embedded: Tensor) -> Boundary:
        examples = learner.deciding(embedded[self.rows.to(embedded.device)]).transpose(0, 1)
        return Boundary(examples, self.weights.to(embedded.device))


class FrozenClassifier(Classifier):
    """Draws its boundary once, from examples that are already embedded."""

    learner: FrozenLearner[Any]

    def __init__(
        self,
        learner: FrozenLearner[Any],
        source: Source,
        examples: Mapping[str, NDArray[np.int64]],
        embedded: Tensor,
        sharpness: float = 1.0,
        solution: Solution | None = None,
    ) -> None:
        """`sharpness` multiplies the logits, to calibrate them."""
        self.learner, self.source, self.sharpness = learner, source, sharpness
        self.names, self.examples = list(examples), list(examples.values())
        counts = [len(images) for images in self.examples]
        self.embedded = embedded.split(counts)
        labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        self.labels = labels.to(embedded.device)
        solution = solution or Solution.of(learner, embedded, self.labels)
        self.deciders, self.boundary = solution.rows, solution.boundary(learner, embedded)
        self.means = learner.class_means(embedded, self.labels)

    def embed(self, images: NDArray[np.int64]) -> Tensor:
        with scoring(self.learner):
            return embed_all(self.learner, self.source, images).as_query

    def shares(self, embedded: Tensor) -> Tensor:
        """[n, concepts, classes]"""
        return self.sharpness * self.learner.shares(self.boundary, embedded)

    def familiarity(self, embedded: Tensor) -> Tensor:
        return self.learner.familiarity(self.boundary, self.means, embedded)

    def logits(self, images: NDArray[np.int64]) -> Tensor:
        return self.shares(self.embed(images)).sum(dim=1)


def classifier_for(
    learner: Learner[Any], source: Source, examples: Mapping[str, NDArray[np.int64]]
) -> Classifier:
    if not (examples and isinstance(learner, FrozenLearner)):
        return Classifier(learner, source, examples)
    with scoring(learner):
        embedded = embed_all(learner, source, np.concatenate(list(examples.values())))
    return FrozenClassifier(learner, source, examples, embedded.as_support)
