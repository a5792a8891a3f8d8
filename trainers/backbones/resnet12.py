"""ResNet-12 as Lee, Maji, Ravichandran and Soatto, 2019, widened it: 64-160-320-640."""

from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.base import Backbone, conv_norm

SLOPE = 0.1
DROP_RATE = 0.1
LARGEST_BLOCK = 5


class DropBlock(nn.Module):
    """Ghiasi, Lin and Le, 2018."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps
        # Late, as torchvision is slow to import.
        from torchvision.ops import drop_block2d

        # It takes only an odd size that fits in the map.
        side = min(LARGEST_BLOCK, *maps.shape[2:])
        dropped: Tensor = drop_block2d(maps, DROP_RATE, side - 1 + side % 2)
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


class ResNet12(Backbone):
    @property
    def channels(self) -> int:
        return 10 * self.width

    def _pool(self) -> nn.Module:
        return nn.MaxPool2d(2, ceil_mode=self.strips)

    def trunk(self) -> nn.Module:
        first, second, third = self.width, 5 * self.width // 2, 5 * self.width
        return nn.Sequential(
            *(Block(3, first), self._pool(), nn.Dropout(DROP_RATE)),
            *(Block(first, second), self._pool(), nn.Dropout(DROP_RATE)),
            *(Block(second, third), self._pool(), DropBlock()),
        )

    def map_head(self) -> nn.Module:
        return nn.Sequential(Block(5 * self.width, self.channels), DropBlock())

    def vector_head(self) -> nn.Module:
        block = Block(5 * self.width, self.channels)
        return nn.Sequential(
            block, self._pool(), DropBlock(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        )
