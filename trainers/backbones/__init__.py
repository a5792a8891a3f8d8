"""Encoders, each as a trunk and a last block, so that concept methods can repeat the last."""

from typing import Any

from torch import nn

from trainers.backbones.base import Backbone
from trainers.backbones.conv4 import Conv4
from trainers.backbones.pretrained import Pretrained
from trainers.backbones.resnet10 import ResNet10, ResNet18
from trainers.backbones.resnet12 import NarrowResNet12, ResNet12
from trainers.backbones.resnet50 import ResNet50
from trainers.backbones.trunks import PretrainedTrunk
from trainers.backbones.wrn28 import WideResNet
from trainers.common import registry
from trainers.config import Config
from trainers.config.encoder import TIMM, Blocks

BACKBONES: dict[str, type[Backbone]] = {
    "conv4": Conv4,
    "resnet10": ResNet10,
    "resnet12": ResNet12,
    "resnet12_narrow": NarrowResNet12,
    "resnet18": ResNet18,
    "resnet50": ResNet50,
    "wrn28_10": WideResNet,
}


def _with_held_trunk(recipe: Any, name: str, unfrozen: Blocks) -> type[Backbone]:
    def trunk(layers: Backbone) -> nn.Module:
        return PretrainedTrunk(name, recipe.trunk(layers), unfrozen)

    return type(recipe.__name__, (recipe,), {"trunk": trunk})


def backbone(config: Config, strips: bool = False) -> Backbone:
    strips |= config.on_patches
    unfrozen = config.unfrozen_blocks if config.unfreezes else 0
    if config.from_timm:
        name, pooled = config.backbone.removeprefix(TIMM), config.pooling == "own"
        sizes = config.adapter_width, config.image_size
        return Pretrained(*sizes, strips, config.in_bfloat16, name, pooled, unfrozen)
    added = registry.BACKBONES.get(config.backbone)
    recipe: type[Backbone] = added.classes[0] if added else BACKBONES[config.backbone]
    if config.holds_trunk:
        recipe = _with_held_trunk(recipe, config.backbone, unfrozen)
    own: dict[str, Any] = {"drop_rate": config.dropblock_rate} if recipe is ResNet12 else {}
    own |= {"fused": True} if config.fuses else {}
    return recipe(config.width, config.image_size, strips, config.in_bfloat16, **own)
