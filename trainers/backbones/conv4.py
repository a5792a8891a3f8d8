"""Conv-4 (Vinyals et al., 2016)."""

from dataclasses import dataclass

from torch import nn

from trainers.backbones.base import Backbone, conv_norm
from trainers.backbones.first_block import FirstBlock
from trainers.backbones.fused.blocks import FusedBlock


@dataclass(frozen=True)
class Conv4(Backbone):
    fused: bool = False

    @property
    def channels(self) -> int:
        return self.width

    def _block(self, inputs: int, padded: bool = True) -> nn.Module:
        # Rounding up keeps a 10 px strip from shrinking to nothing.
        pool = nn.MaxPool2d(2, ceil_mode=self.strips)
        # ReLU commutes with max-pooling, and after it has a quarter of the work.
        layers = conv_norm(inputs, self.width, padded=padded), pool, nn.ReLU()
        if inputs == 3:
            first = FirstBlock(*layers)
            first.fused = self.fused
            return first
        return (FusedBlock if self.fused and padded else nn.Sequential)(*layers)

    def trunk(self) -> nn.Module:
        return nn.Sequential(self._block(3), self._block(self.width), self._block(self.width))

    def map_head(self) -> nn.Module:
        layers = conv_norm(self.width, self.width), nn.ReLU(inplace=True)
        return (FusedBlock if self.fused else nn.Sequential)(*layers)

    def vector_head(self) -> nn.Module:
        return nn.Sequential(self._block(self.width), nn.Flatten())

    def map_encoder(self) -> nn.Module:
        """As in Sung et al., 2018: two unpadded blocks that pool, so 19x19 at 84 px."""
        pooling = self._block(3, padded=False), self._block(self.width, padded=False)
        return self.joined(*pooling, self.map_head(), self.map_head())
