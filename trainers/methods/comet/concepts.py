"""A feature map for each concept, and the embeddings that part locations pick from them."""

from itertools import cycle

import torch
from torch import Tensor, nn

from trainers.backbones import backbone
from trainers.backbones.base import casting
from trainers.data.views import Views
from trainers.methods.comet.config import ConceptConfig


class ConceptEncoder(nn.Module):
    def __init__(self, config: ConceptConfig, part_count: int, whole_image: bool = True) -> None:
        super().__init__()
        layers, kind = backbone(config), config.concept_backbone
        # The whole image is the last concept.
        self.concepts = part_count + whole_image
        self.channels = layers.channels
        self.in_bfloat16 = layers.in_bfloat16
        pools = config.pool_concepts == "yes"
        self.pool = nn.MaxPool2d(2, ceil_mode=True) if pools else nn.Identity()
        trunks = self.concepts if kind == "distinct" else 1
        heads = 1 if kind == "shared" else self.concepts
        self.trunks = nn.ModuleList(layers.trunk() for _ in range(trunks))
        self.heads = nn.ModuleList(layers.map_head() for _ in range(heads))

    def forward(self, images: Tensor) -> list[Tensor]:
        """A map [n, rows, columns, channels] for each concept."""
        return self.concept_maps(self.trunk_maps(images), images)

    def backbone_copies(self) -> list[nn.Module]:
        return [nn.Sequential(trunk, head) for head, trunk in zip(self.heads, cycle(self.trunks))]

    def trunk_maps(self, images: Tensor) -> list[Tensor]:
        with casting(images, self.in_bfloat16):
            return [trunk(images) for trunk in self.trunks]

    def concept_maps(self, trunks: list[Tensor], images: Tensor) -> list[Tensor]:
        with casting(images, self.in_bfloat16):
            maps = [self.pool(head(x)) for head, x in zip(self.heads, cycle(trunks))]
        maps = [each.permute(0, 2, 3, 1).to(images.dtype) for each in maps]
        return maps * (self.concepts // len(maps))


def part_cells(views: Views, side: int) -> Tensor:
    """[n, parts]: the cell of a side x side map that holds each part, counted row by row."""
    column, row = (views.parts * side).long().clamp(max=side - 1).unbind(dim=-1)
    return row * side + column


def pick_cells(maps: list[Tensor], cells: Tensor) -> Tensor:
    """[n, parts, channels]: each part's cell of its own map."""
    images = torch.arange(len(cells), device=cells.device)
    pairs = zip(maps, cells.unbind(dim=1), strict=True)
    return torch.stack([each.flatten(1, 2)[images, cell] for each, cell in pairs], dim=1)


def map_averages(maps: list[Tensor]) -> Tensor:
    return torch.stack([each.mean(dim=(1, 2)) for each in maps], dim=1)


def annotated_embeddings(maps: list[Tensor], views: Views) -> Tensor:
    """[n, parts, channels]: a part's cell, or its map's average where the part is hidden."""
    picked = pick_cells(maps, part_cells(views, maps[0].shape[1]))
    return torch.where(views.visible[..., None], picked, map_averages(maps))
