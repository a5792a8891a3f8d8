"""COMET (Cao, Brbic and Leskovec, 2021): prototypes per part, told where every part is."""

import torch
from torch import Tensor

from trainers.data.views import Views
from trainers.methods.comet.concepts import ConceptEncoder, annotated_embeddings
from trainers.methods.comet.config import CometConfig
from trainers.methods.prototypes import PrototypeLearner


class Comet(PrototypeLearner[CometConfig]):
    def __init__(self, config: CometConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = ConceptEncoder(config, part_count)

    def features(self, views: Views) -> Tensor:
        """The concepts end to end: one squared distance is then the sum over concepts."""
        *part_maps, whole = self.encoder(views.images)
        parts = annotated_embeddings(part_maps, views)
        return torch.cat([parts.flatten(1), whole.mean(dim=(1, 2))], dim=1)


LEARNER = Comet
