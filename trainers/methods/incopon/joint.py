"""InCoPoN with a locator that trains with the classifier, and needs no marks of any test image."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.base import casting, conv_norm, output_shape
from trainers.backbones.initial_weights import fill
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Episode, Learner
from trainers.methods.comet.concepts import ConceptEncoder
from trainers.methods.concepts import Places
from trainers.methods.incopon.config import InCoPoNConfig
from trainers.methods.incopon.weighted import WeightedParts

HIDDEN_CHANNELS = 64
DILATIONS = (1, 2, 2)


class Sightings(NamedTuple):
    cells: Tensor  # [n, parts, side, side]: the log-probability of each cell, if the part shows
    shows: Tensor  # [n, parts]: the logit of its showing


class Locator(nn.Module):
    def __init__(self, channels: int, part_count: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for dilation in DILATIONS:
            layers += [conv_norm(channels, HIDDEN_CHANNELS, dilation=dilation), nn.ReLU(True)]
            channels = HIDDEN_CHANNELS
        self.context = nn.Sequential(*layers)
        self.here = nn.Conv2d(HIDDEN_CHANNELS, part_count, 1, bias=False)
        self.nowhere = nn.Linear(HIDDEN_CHANNELS, part_count)

    def forward(self, shared: Tensor, dtype: torch.dtype) -> Sightings:
        """Being hidden competes with the cells, so a part found nowhere counts as hidden."""
        context = self.context(shared)
        logits = self.here(context).to(dtype)
        anywhere = logits.logsumexp(dim=(2, 3))
        shows = anywhere - self.nowhere(context.mean(dim=(2, 3))).to(dtype)
        return Sightings(logits - anywhere[..., None, None], shows)


def _centres(side: int, device: torch.device) -> Tensor:
    return (torch.arange(side, device=device) + 0.5) / side


def true_cells(parts: Tensor, side: int) -> Tensor:
    """[n, parts, side, side]: each place shared among the four nearest cells, as their mean."""
    within = parts.clamp(0.5 / side, 1 - 0.5 / side)
    shares = (1 - side * (within[..., None] - _centres(side, parts.device)).abs()).relu()
    return shares[:, :, 1, :, None] * shares[:, :, 0, None, :]


def likeliest_places(cells: Tensor) -> Tensor:
    """[n, parts, 2]: the mean of the likeliest 3x3 cells, as that of all may fall between peaks."""
    side, mass = cells.shape[-1], cells.exp()
    peak = mass.flatten(2).argmax(dim=-1, keepdim=True)
    steps = torch.arange(side, device=cells.device)
    rows, columns = ((steps - each).abs() <= 1 for each in (peak // side, peak % side))
    near = mass * (rows[..., :, None] & columns[..., None, :])
    by_axis = torch.stack([near.sum(dim=2), near.sum(dim=3)], dim=2)
    return by_axis @ _centres(side, cells.device) / by_axis.sum(dim=-1)


def locator_loss(seen: Sightings, views: Views) -> Tensor:
    """Minus the log-likelihood of each part's place, or of its being hidden."""
    where = -(true_cells(views.parts, seen.cells.shape[-1]) * seen.cells).sum(dim=(2, 3))
    whether = F.binary_cross_entropy_with_logits(seen.shows, views.visible.to(seen.shows.dtype))
    return (where * views.visible).mean() + whether


class JointInCoPoN(WeightedParts):
    def __init__(self, config: InCoPoNConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = ConceptEncoder(config, part_count, whole_image=False)
        channels, *_ = output_shape(self.encoder.trunks[0], config.input_size)
        self.locator = Locator(channels, part_count)

    def inherit(self, first_stage: Learner[Any]) -> None:
        for copy in self.backbone_copies():
            fill(copy, first_stage.get_submodule("encoder").state_dict(), "The first stage")

    def _look(self, images: Tensor, cells: Tensor | None = None) -> tuple[Embeddings, Sightings]:
        trunks = self.encoder.trunk_maps(images)
        with casting(images, self.config.in_bfloat16):
            seen: Sightings = self.locator(trunks[0], images.dtype)
        seen = seen if cells is None else seen._replace(cells=cells)
        maps = self.encoder.concept_maps(trunks, images)
        pairs = zip(seen.cells.exp().flatten(2).unbind(dim=1), maps, strict=True)
        parts = torch.cat([share[:, None] @ each.flatten(1, 2) for share, each in pairs], dim=1)
        # Detached, or the classifier would bend visibility into how much it likes a part.
        return Embeddings(parts, torch.cat([parts, seen.shows.detach()[..., None]], dim=-1)), seen

    def embed(self, views: Views) -> Embeddings:
        return self._look(views.images)[0]

    def embed_in_place(self, views: Views, intact: Views) -> Tensor:
        return self._look(views.images, self._look(intact.images)[1].cells)[0].as_query

    def locate(self, views: Views) -> Places:
        places = likeliest_places(self._look(views.images)[1].cells)
        return Places(places, places)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        embedded, seen = self._look(episode.views.images)
        terms = self.label_losses(self.logits_of(embedded))
        located = locator_loss(seen, episode.views)
        total = terms["loss"] + self.config.locator_weight * located
        return terms | {"loss": total, "locator_loss": located}
