"""ResNet-10 (Chen et al., 2019) and ResNet-18 (He et al., 2016): four stages of basic blocks."""

from torch import Tensor, nn

from trainers.backbones.base import Backbone, conv_norm

# The image sizes from which the stem halves, and quarters, the resolution.
HALVING_STEM_FROM = 48
IMAGENET_STEM_FROM = 160


def stem(width: int, image_size: int) -> nn.Module:
    if image_size >= IMAGENET_STEM_FROM:
        return nn.Sequential(conv_norm(3, width, 7, 2), nn.MaxPool2d(3, 2, 1), nn.ReLU())
    stride = 2 if image_size >= HALVING_STEM_FROM else 1
    return nn.Sequential(conv_norm(3, width, stride=stride), nn.ReLU(inplace=True))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = self.branch(inputs, outputs, stride)
        same_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same_shape else conv_norm(inputs, outputs, 1, stride)

    def branch(self, inputs: int, outputs: int, stride: int) -> nn.Module:
        return nn.Sequential(
            conv_norm(inputs, outputs, stride=stride),
            nn.ReLU(inplace=True),
            conv_norm(outputs, outputs),
        )

    def forward(self, maps: Tensor) -> Tensor:
        summed: Tensor = self.residual(maps) + self.shortcut(maps)
        return summed.relu_()


class ResNet10(Backbone):
    @property
    def channels(self) -> int:
        return 8 * self.width

    def stage(self, inputs: int, outputs: int, stride: int) -> nn.Module:
        return BasicBlock(inputs, outputs, stride)

    def trunk(self) -> nn.Module:
        width = self.width
        return nn.Sequential(
            stem(width, self.image_size),
            self.stage(width, width, 1),
            self.stage(width, 2 * width, 2),
            self.stage(2 * width, 4 * width, 2),
        )

    def map_head(self) -> nn.Module:
        return self.stage(4 * self.width, self.channels, 1)

    def vector_head(self) -> nn.Module:
        block = self.stage(4 * self.width, self.channels, 2)
        return nn.Sequential(block, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class ResNet18(ResNet10):
    def stage(self, inputs: int, outputs: int, stride: int) -> nn.Module:
        return nn.Sequential(BasicBlock(inputs, outputs, stride), BasicBlock(outputs, outputs, 1))
