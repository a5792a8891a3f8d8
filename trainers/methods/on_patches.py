"""Any classifier, behind any method's patches. It is handed their strip, and nothing else."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from trainers.config import Config
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner
from trainers.methods.patches import PatchLearner, cut_strips


class OnPatches(Learner[Config]):
    def __init__(self, classifier: Learner[Any], chooser: PatchLearner[Any]) -> None:
        super().__init__(classifier.config, chooser.part_count)
        self.classifier, self.chooser = classifier, chooser
        self.averages_support = classifier.averages_support
        if chooser.config.choosing_stage() == chooser.config:
            self.freeze(chooser)
        else:
            # No stage trains it, so it can have no say in the corners.
            del chooser.encoder
        self.frozen += [*classifier.frozen, *chooser.frozen]

    def corners(self, images: Tensor) -> Tensor:
        return self.chooser.corners(images)

    def paths(self, images: Tensor) -> Tensor:
        return self.chooser.paths(images)

    def strips(self, views: Views, intact: Views | None = None) -> Views:
        strips = cut_strips(views.images, self.corners((intact or views).images))
        return Views(strips, views.parts[:, :0], views.visible[:, :0], views.labels)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        cut = Episode(self.strips(episode.views), lambda: self.strips(episode.held_out()))
        return self.classifier.losses(cut)

    def embed(self, views: Views) -> Embeddings:
        return self.classifier.embed(self.strips(views))

    def embed_in_place(self, views: Views, intact: Views) -> Tensor:
        return self.classifier.embed(self.strips(views, intact)).as_query

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        return self.classifier.score(support, queries)

    def classify(self, views: Views) -> Tensor:
        return self.classifier.classify(self.strips(views))

    def learn_base(self, batches: Iterable[Views]) -> None:
        self.classifier.learn_base(map(self.strips, batches))

    def learn_classes(self, embedded: Tensor, labels: Tensor) -> None:
        self.classifier.learn_classes(embedded, labels)

    def check_support(self, ways: int, shots: int) -> None:
        self.classifier.check_support(ways, shots)

    def add_classes(self, count: int) -> None:
        self.classifier.class_names = self.class_names
        self.classifier.add_classes(count)

    def inherit(self, first_stage: Learner[Any]) -> None:
        """From the classifier's own first stage, or else from the one that learnt where to cut."""
        if isinstance(first_stage, OnPatches):
            self.classifier.inherit(first_stage.classifier)
            first_stage = first_stage.chooser
        learnt = first_stage.state_dict()
        self.chooser.load_state_dict({name: learnt[name] for name in self.chooser.state_dict()})

    def backbone_copies(self) -> list[nn.Module]:
        return self.classifier.backbone_copies()

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return self.classifier.rate_factors()

    def methods(self) -> list[Learner[Any]]:
        return [self.classifier, self.chooser]
