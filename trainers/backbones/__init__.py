"""Encoders, each as a trunk and a last block, so that concept methods can repeat the last."""

from trainers.backbones.base import Backbone
from trainers.backbones.conv4 import Conv4
from trainers.backbones.pretrained import Pretrained
from trainers.backbones.resnet10 import ResNet10, ResNet18
from trainers.backbones.resnet12 import NarrowResNet12, ResNet12
from trainers.backbones.resnet50 import ResNet50
from trainers.backbones.wrn28 import WideResNet
from trainers.common import registry
from trainers.config import Config
from trainers.config.encoder import TIMM

BACKBONES: dict[str, type[Backbone]] = {
    "conv4": Conv4,
    "resnet10": ResNet10,
    "resnet12": ResNet12,
    "resnet12_narrow": NarrowResNet12,
    "resnet18": ResNet18,
    "resnet50": ResNet50,
    "wrn28_10": WideResNet,
}


def backbone(config: Config, strips: bool = False) -> Backbone:
    if config.pretrained:
        name = config.backbone.removeprefix(TIMM)
        sizes = config.adapter_width, config.image_size
        return Pretrained(*sizes, strips, config.in_bfloat16, name, config.pooling == "own")
    added = registry.BACKBONES.get(config.backbone)
    recipe: type[Backbone] = added.classes[0] if added else BACKBONES[config.backbone]
    own = {"drop_rate": config.dropblock_rate} if recipe is ResNet12 else {}
    return recipe(config.width, config.image_size, strips, config.in_bfloat16, **own)
