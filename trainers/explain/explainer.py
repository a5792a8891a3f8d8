"""What a way of explaining provides, and finding the one that a method declares."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.explain.kinds import kind_of
from trainers.methods.base import Learner
from trainers.scoring.classifier import Classifier

Explained = TypeVar("Explained", bound=Learner[Any])
# A photo by its number.
Photos = Callable[[int], Image.Image]


class Evidence(ABC):
    """What one answer rested on. Places are shares of the photo's width and height."""

    @abstractmethod
    def figure(self, photos: Photos, image: int, label: str) -> Figure:
        """Of the answer `label` for that image. The caller adds the title."""


class Findings(NamedTuple):
    # [n, size, size] pixels of the queries: those ranked highest, and as many by chance.
    ranked: Tensor
    by_chance: Tensor
    # For each score against the true parts, [n, parts] of hits.
    hits: dict[str, Tensor]


class Explainer(ABC, Generic[Explained]):
    """Its methods are called with the learner in evaluation mode and gradients off."""

    # The class that `evidence` sets the answer against. None for the runner-up.
    rival: int | None = None

    def __init__(self, learner: Explained) -> None:
        self.learner = learner

    @abstractmethod
    def evidence(self, classifier: Classifier, image: int) -> Evidence: ...

    def prepare_scores(self, loader: Loader) -> None:
        """Called once before `findings`, to learn what a control needs of the base classes."""

    @abstractmethod
    def findings(
        self, views: Views, episode: tuple[Tensor, Tensor], rng: np.random.Generator
    ) -> Findings:
        """Of one episode's queries. `episode` is what `score` takes."""


def explainer_of(learner: Learner[Any]) -> Explainer[Any]:
    assert learner.config.explanation_kind
    make: type[Explainer[Any]] = pkgutil.resolve_name(
        kind_of(learner.config.explanation_kind).explainer
    )
    return make(learner)
