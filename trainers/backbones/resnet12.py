"""ResNet-12 as Lee, Maji, Ravichandran and Soatto, 2019, widened it: 64-160-320-640."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.base import Backbone, conv_norm

SLOPE = 0.1
LARGEST_BLOCK = 5


class DropBlock(nn.Module):
    """Ghiasi, Lin and Le, 2018."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return maps
        # Late, as torchvision is slow to import.
        from torchvision.ops import drop_block2d

        # It takes only an odd size that fits in the map.
        side = min(LARGEST_BLOCK, *maps.shape[2:])
        dropped: Tensor = drop_block2d(maps, self.rate, side - 1 + side % 2)
        return dropped


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            conv_norm(inputs, outputs),
            nn.LeakyReLU(SLOPE, inplace=True),
            conv_norm(outputs, outputs),
            nn.LeakyReLU(SLOPE, inplace=True),
            conv_norm(outputs, outputs),
        )
        self.shortcut = conv_norm(inputs, outputs, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return F.leaky_relu_(self.residual(maps) + self.shortcut(maps), SLOPE)


@dataclass(frozen=True)
class ResNet12(Backbone):
    drop_rate: float = 0.1

    @property
    def widths(self) -> tuple[int, int, int, int]:
        return self.width, 5 * self.width // 2, 5 * self.width, 10 * self.width

    @property
    def channels(self) -> int:
        return self.widths[-1]

    def _pool(self) -> nn.Module:
        return nn.MaxPool2d(2, ceil_mode=self.strips)

    def trunk(self) -> nn.Module:
        (first, second, third, _), rate = self.widths, self.drop_rate
        return nn.Sequential(
            *(Block(3, first), self._pool(), nn.Dropout(rate)),
            *(Block(first, second), self._pool(), nn.Dropout(rate)),
            *(Block(second, third), self._pool(), DropBlock(rate)),
        )

    def map_head(self) -> nn.Module:
        return nn.Sequential(Block(*self.widths[2:]), DropBlock(self.drop_rate))

    def vector_head(self) -> nn.Module:
        layers = Block(*self.widths[2:]), self._pool(), DropBlock(self.drop_rate)
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


@dataclass(frozen=True)
class NarrowResNet12(ResNet12):
    """As Chen et al., 2021, have it: 64-128-256-512, and nothing is dropped."""

    drop_rate: float = 0.0

    @property
    def widths(self) -> tuple[int, int, int, int]:
        return self.width, 2 * self.width, 4 * self.width, 8 * self.width
