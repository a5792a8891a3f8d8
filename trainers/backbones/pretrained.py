"""A timm encoder, under small adapters that start by changing almost nothing."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.base import Backbone
from trainers.backbones.timm_models import create, makers_options
from trainers.backbones.trunks import PretrainedTrunk, block_starts
from trainers.config.encoder import TIMM, Blocks
from trainers.data.preprocessing import MEAN, STD
from trainers.errors import Refusal

# With the automatic logit_scale, prototypes' logits are then this many times a cosine.
LOGITS_A_COSINE = 20
ADAPTER_START = 0.01


class TimmTrunk(PretrainedTrunk):
    """It has random weights until `fetch`, or a model file, gives it the real ones."""

    gain: Tensor
    offset: Tensor
    # Whether it gives its makers' vector, as a map of one cell, and not its last feature map.
    pooled = False

    def __init__(
        self,
        name: str,
        image_size: int,
        pooled: bool = False,
        strips: bool = False,
        unfrozen: Blocks = 0,
    ) -> None:
        side = image_size // 3
        shape = (side, 3 * side) if strips else (image_size, image_size)
        super().__init__(name, create(name, shape, pretrained=False), unfrozen)
        self.shape, self.pooled = shape, pooled
        if "pos_embed" in self.unfrozen and getattr(self.model, "dynamic_img_size", False):
            # It is resized in every pass, whose gradient on a GPU is not deterministic.
            self.model.pos_embed.requires_grad_(False)
            self.unfrozen.remove("pos_embed")
        # From our normalisation to the one that it was trained with.
        theirs = (self.model.pretrained_cfg[key] for key in ("mean", "std"))
        mean, std, its_mean, its_std = torch.tensor([MEAN, STD, *theirs])[..., None, None]
        self.register_buffer("gain", std / its_std)
        self.register_buffer("offset", (mean - its_mean) / its_std)

    def fetch(self, file: Path | None = None) -> None:
        trained = create(self.name, self.shape, pretrained=True, file=file)
        self.model.load_state_dict(trained.state_dict())
        if file:
            # timm leaves at random whatever a file lacks, so a second try would then differ.
            again = create(self.name, self.shape, pretrained=True, file=file)
            if not all(map(torch.equal, trained.parameters(), again.parameters())):
                raise Refusal(
                    f"Cannot load {TIMM}{self.name} from {file}: it lacks some of that model's "
                    "weights. Name the model that it holds with --encoder."
                )

    def renormalised(self, images: Tensor) -> Tensor:
        return images * self.gain + self.offset

    def features(self, images: Tensor) -> Tensor:
        if self.pooled:
            vectors: Tensor = self.model(self.renormalised(images))
            return vectors[..., None, None]
        maps: list[Tensor] = self.model.forward_intermediates(
            self.renormalised(images), indices=1, norm=True, intermediates_only=True
        )
        return maps[0]


@cache
def channels_of(name: str, image_size: int, pooled: bool, strips: bool = False) -> int:
    # Whether this is cached must not decide what the seed gives to later layers.
    with torch.random.fork_rng([]), torch.no_grad():
        trunk = TimmTrunk(name, image_size, pooled, strips).eval()
        try:
            return int(trunk(torch.zeros(1, 3, *trunk.shape)).shape[1])
        except (AttributeError, AssertionError, RuntimeError, TypeError) as error:
            raise Refusal(f"{TIMM}{name} gives no features at {image_size} px: {error}") from error


class Adapter(nn.Module):
    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.narrow, self.widen = nn.Conv2d(channels, hidden, 1), nn.Conv2d(hidden, channels, 1)
        with torch.no_grad():
            for weight in self.widen.parameters():
                weight.mul_(ADAPTER_START)

    def forward(self, maps: Tensor) -> Tensor:
        adapted: Tensor = maps + self.widen(self.narrow(maps).relu())
        return adapted


class FixedLength(nn.Module):
    """Distances then compare directions, which suits pretrained features."""

    def forward(self, features: Tensor) -> Tensor:
        length: float = (LOGITS_A_COSINE / 2 * features.shape[1] ** 0.5) ** 0.5
        return length * F.normalize(features, dim=1)


@dataclass(frozen=True)
class Pretrained(Backbone):
    """`width` is the adapters'."""

    name: str = ""
    # Whether `encoder` takes its makers' vector.
    pooled: bool = False
    unfrozen: Blocks = 0

    @property
    def channels(self) -> int:
        return channels_of(self.name, self.image_size, False, self.strips)

    def trunk(self) -> nn.Module:
        return TimmTrunk(self.name, self.image_size, False, self.strips, self.unfrozen)

    def _adapter(self, pooled: bool) -> nn.Module:
        if not self.width:
            return nn.Identity()
        return Adapter(channels_of(self.name, self.image_size, pooled, self.strips), self.width)

    def map_head(self) -> nn.Module:
        return nn.Sequential(self._adapter(pooled=False), FixedLength())

    def vector_head(self, pooled: bool = False) -> nn.Module:
        layers = self._adapter(pooled), nn.AdaptiveAvgPool2d(1), nn.Flatten(), FixedLength()
        return nn.Sequential(*layers)

    def encoder(self) -> nn.Module:
        trunk = TimmTrunk(self.name, self.image_size, self.pooled, self.strips, self.unfrozen)
        return self.joined(trunk, self.vector_head(self.pooled))


def blocks_of(name: str) -> int:
    size = int(makers_options(name)["image_size"] or 0)
    with torch.random.fork_rng([]):
        return len(block_starts(create(name, (size, size), pretrained=False)))


def fetch_weights(backbone: str, image_size: int) -> None:
    """Into this machine's cache, or a refusal that says why it cannot be used."""
    name = backbone.removeprefix(TIMM)
    channels_of(name, image_size, pooled=True)
    create(name, (image_size, image_size), pretrained=True)
