"""InCoPoN (Zarei and Komeili, 2022): COMET's frozen encoder, with detectors for a query's parts."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner
from trainers.methods.comet.concepts import (
    ConceptEncoder,
    ConceptLearner,
    Places,
    annotated_embeddings,
    annotated_places,
    part_cells,
    pick_cells,
)
from trainers.methods.incopon.config import InCoPoNConfig
from trainers.methods.prototypes import distance_scale, squared_distances

HIDDEN_UNITS = 64


def detector_loss(logits: Tensor, cells: Tensor, visible: Tensor) -> Tensor:
    """Binary cross-entropy of [n, parts, cells], a part's one cell weighing as all the others."""
    count = logits.shape[-1]
    is_part = (torch.arange(count, device=logits.device) == cells[..., None]) & visible[..., None]
    weight = logits.new_full((), count - 1)
    return F.binary_cross_entropy_with_logits(logits, is_part.float(), pos_weight=weight)


def concept_weights(logits: Tensor, weighting: str) -> Tensor:
    """Equation 4's weights, summing to 1 over the last axis, from the chosen cells' logits."""
    power = {"probability": 1, "equal": 0, "inverse": -1}[weighting]
    return (power * F.logsigmoid(logits)).softmax(dim=-1)


class InCoPoN(ConceptLearner[InCoPoNConfig]):
    def __init__(self, config: InCoPoNConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = ConceptEncoder(config, part_count)
        self.freeze(self.encoder)
        self.detectors = nn.ModuleList(
            nn.Sequential(
                nn.Linear(self.encoder.channels, HIDDEN_UNITS),
                nn.ReLU(),
                nn.Linear(HIDDEN_UNITS, 1),
            )
            for _ in range(part_count)
        )

    def inherit(self, first_stage: Learner[Any]) -> None:
        self.encoder.load_state_dict(first_stage.get_submodule("encoder").state_dict())

    def detect(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each part's map, and the logits [n, parts, cells] of its being in each cell."""
        maps = self.encoder(images)[: self.part_count]
        logits = [find(each).flatten(1) for find, each in zip(self.detectors, maps, strict=True)]
        return maps, torch.stack(logits, dim=1)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        views = episode.views
        maps, logits = self.detect(views.images)
        cells = part_cells(views, maps[0].shape[1])
        hits = (logits.argmax(dim=-1) == cells) & views.visible
        return {
            "loss": detector_loss(logits, cells, views.visible),
            "train_cell_accuracy": 100 * hits.sum() / views.visible.sum().clamp(min=1),
        }

    def _for_support(self, views: Views, annotated: Tensor, detected: Tensor) -> Tensor:
        if self.config.support_parts == "detected":
            return detected
        if views.marked is None:
            return annotated
        return torch.where(views.marked[:, None, None], annotated, detected)

    def embed(self, views: Views) -> Embeddings:
        """A query is [parts, channels + 1]: its likeliest cells, each followed by its logit."""
        maps, logits = self.detect(views.images)
        best, cells = logits.max(dim=-1)
        detected = pick_cells(maps, cells)
        support = self._for_support(views, annotated_embeddings(maps, views), detected)
        return Embeddings(support, torch.cat([detected, best[..., None]], dim=-1))

    def locate(self, views: Views) -> Places:
        maps, logits = self.detect(views.images)
        cells, side = logits.argmax(dim=-1), maps[0].shape[1]
        detected = (torch.stack([cells % side, cells // side], dim=-1) + 0.5) / side
        return Places(self._for_support(views, annotated_places(views), detected), detected)

    def _terms(self, support: Tensor, queries: Tensor) -> tuple[float, Tensor, Tensor]:
        """Equation 4's scale, weights and distances."""
        prototypes = support.mean(dim=2).transpose(1, 2)
        distances = squared_distances(queries[..., :-1].transpose(1, 2), prototypes)
        weights = concept_weights(queries[..., -1], self.config.weighting)
        # Times the number of parts, to be on the scale of the sum that the encoder trained on.
        scale = self.part_count * distance_scale(self.config, support[0, 0, 0].numel())
        return scale, weights, distances

    def concept_logits(self, support: Tensor, queries: Tensor) -> Tensor:
        scale, *terms = self._terms(support, queries)
        return -scale * torch.einsum("eqp,epqw->eqpw", *terms)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        scale, *terms = self._terms(support, queries)
        return -scale * torch.einsum("eqp,epqw->eqw", *terms)


LEARNER = InCoPoN
