"""WRN-28-10 (Zagoruyko and Komodakis, 2016): three groups of four pre-activation blocks."""

from torch import Tensor, nn

from trainers.backbones.base import Backbone, conv_norm

BLOCKS_A_GROUP = 4


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return conv_norm(inputs, outputs, kernel, stride)[0]


def _activation(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


class WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activation = _activation(inputs)
        self.residual = nn.Sequential(
            _conv(inputs, outputs, stride=stride), _activation(outputs), _conv(outputs, outputs)
        )
        self.shortcut = None if inputs == outputs else _conv(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        active = self.activation(maps)
        summed: Tensor = self.residual(active) + (self.shortcut(active) if self.shortcut else maps)
        return summed


def _group(inputs: int, outputs: int, stride: int) -> nn.Module:
    rest = (WideBlock(outputs, outputs, 1) for _ in range(BLOCKS_A_GROUP - 1))
    return nn.Sequential(WideBlock(inputs, outputs, stride), *rest)


class WideResNet(Backbone):
    @property
    def channels(self) -> int:
        return 10 * self.width

    def trunk(self) -> nn.Module:
        stem, first, second = self.width // 4, 5 * self.width // 2, 5 * self.width
        return nn.Sequential(_conv(3, stem), _group(stem, first, 1), _group(first, second, 2))

    def _last_group(self, stride: int) -> nn.Module:
        group = _group(5 * self.width, self.channels, stride)
        return nn.Sequential(group, _activation(self.channels))

    def map_head(self) -> nn.Module:
        return self._last_group(1)

    def vector_head(self) -> nn.Module:
        return nn.Sequential(self._last_group(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
