"""InCoPoN (Zarei and Komeili, 2022): COMET's frozen encoder, with detectors for a query's parts."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner
from trainers.methods.comet.concepts import (
    ConceptEncoder,
    annotated_embeddings,
    part_cells,
    pick_cells,
)
from trainers.methods.concepts import Places, annotated_places
from trainers.methods.incopon.config import InCoPoNConfig
from trainers.methods.incopon.joint import JointInCoPoN
from trainers.methods.incopon.weighted import WeightedParts

HIDDEN_UNITS = 64


def detector_loss(logits: Tensor, cells: Tensor, visible: Tensor) -> Tensor:
    """Binary cross-entropy of [n, parts, cells], a part's one cell weighing as all the others."""
    count = logits.shape[-1]
    is_part = (torch.arange(count, device=logits.device) == cells[..., None]) & visible[..., None]
    weight = logits.new_full((), count - 1)
    return F.binary_cross_entropy_with_logits(logits, is_part.float(), pos_weight=weight)


class InCoPoN(WeightedParts):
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
        maps, logits = self.detect(views.images)
        best, cells = logits.max(dim=-1)
        detected = pick_cells(maps, cells)
        support = self._for_support(views, annotated_embeddings(maps, views), detected)
        return Embeddings(support, torch.cat([detected, best[..., None]], dim=-1))

    def embed_in_place(self, views: Views, intact: Views) -> Tensor:
        (maps, logits), cells = self.detect(views.images), self.detect(intact.images)[1].argmax(-1)
        there = logits.take_along_dim(cells[..., None], dim=-1)
        return torch.cat([pick_cells(maps, cells), there], dim=-1)

    def locate(self, views: Views) -> Places:
        maps, logits = self.detect(views.images)
        cells, side = logits.argmax(dim=-1), maps[0].shape[1]
        detected = (torch.stack([cells % side, cells // side], dim=-1) + 0.5) / side
        return Places(self._for_support(views, annotated_places(views), detected), detected)


def with_its_locator(config: InCoPoNConfig, part_count: int) -> WeightedParts:
    return (JointInCoPoN if config.is_joint else InCoPoN)(config, part_count)


LEARNER = with_its_locator
