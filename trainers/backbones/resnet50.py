"""ResNet-50 (He et al., 2016), with the stride in each bottleneck's 3x3 convolution."""

from torch import nn

from trainers.backbones.base import Backbone, conv_norm
from trainers.backbones.resnet10 import BasicBlock, stem

EXPANSION = 4


class Bottleneck(BasicBlock):
    def branch(self, inputs: int, outputs: int, stride: int) -> nn.Module:
        narrow = outputs // EXPANSION
        widen = conv_norm(narrow, outputs, 1)
        # Near zero, a block starts as its shortcut, without which 50 layers learn little at first.
        nn.init.constant_(widen.get_parameter("1.weight"), 0.1)
        return nn.Sequential(
            conv_norm(inputs, narrow, 1),
            nn.ReLU(inplace=True),
            conv_norm(narrow, narrow, stride=stride),
            nn.ReLU(inplace=True),
            widen,
        )


def _stage(inputs: int, outputs: int, blocks: int, stride: int) -> nn.Module:
    rest = (Bottleneck(outputs, outputs, 1) for _ in range(blocks - 1))
    return nn.Sequential(Bottleneck(inputs, outputs, stride), *rest)


class ResNet50(Backbone):
    @property
    def channels(self) -> int:
        return 32 * self.width

    def trunk(self) -> nn.Module:
        width = self.width
        return nn.Sequential(
            stem(width, self.image_size),
            _stage(width, 4 * width, blocks=3, stride=1),
            _stage(4 * width, 8 * width, blocks=4, stride=2),
            _stage(8 * width, 16 * width, blocks=6, stride=2),
        )

    def map_head(self) -> nn.Module:
        return _stage(16 * self.width, self.channels, blocks=3, stride=1)

    def vector_head(self) -> nn.Module:
        stage = _stage(16 * self.width, self.channels, blocks=3, stride=2)
        return nn.Sequential(stage, nn.AdaptiveAvgPool2d(1), nn.Flatten())
