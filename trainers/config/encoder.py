"""The options of the encoder, and of the images that it is given."""

from dataclasses import dataclass
from typing import Literal

from trainers.common import registry
from trainers.common.digests import PIN
from trainers.config.declarations import Declarations
from trainers.errors import Inapplicable
from trainers.options import option

BackboneName = Literal[
    "conv4", "resnet10", "resnet12", "resnet12_narrow", "resnet18", "resnet50", "wrn28_10"
]
TIMM = "timm:"
DEFAULT_ENCODER = "vit_small_patch14_reg4_dinov2.lvd142m"


@dataclass(frozen=True, kw_only=True)
class EncoderOptions(Declarations):
    backbone: BackboneName = option(
        "conv4", "the encoder", more_choices=registry.BACKBONES, open_prefix=TIMM
    )
    init: str | None = option(
        None,
        "a file of weights that the backbone starts from; auto is random ones",
        omitted_at=None,
        affects_pace=False,
        searchable=False,
        identity=lambda value: str(value).rpartition(PIN)[2],
    )
    adapter_width: int = option(
        64,
        "hidden channels that train on a pretrained encoder; 0 leaves it alone",
        least=0,
        most=4096,
    )
    pooling: Literal["mean", "own"] = option(
        "mean", "a pretrained encoder's vector: its map's mean, or its makers'", omitted_at="mean"
    )
    width: int = option(64, "channels in the encoder's first block", least=4, most=1024, paper=64)
    dropblock_rate: float = option(
        0.1, "the share of cells that resnet12 drops in training", least=0, most=0.9, omitted_at=0.1
    )
    image_size: int = option(84, "side of a view in pixels", least=24, most=1024)
    view: Literal["centre", "whole"] = option(
        "centre", "what a test sees of a photo: the central 87%, or all", omitted_at="centre"
    )
    resampling: Literal["bilinear", "bicubic"] = option(
        "bilinear", "how a photo is resized", omitted_at="bilinear", affects_pace=False
    )
    precision: Literal["float32", "bfloat16", "auto"] = option(
        "float32", "the backbone's number format; auto is bfloat16 where this machine is fast at it"
    )

    @property
    def from_timm(self) -> bool:
        return self.backbone.startswith(TIMM)

    @property
    def pretrained(self) -> bool:
        """Whether it starts from weights that were learnt elsewhere, other than those of init."""
        return self.from_timm

    @property
    def in_bfloat16(self) -> bool:
        return self.precision == "bfloat16"

    def require_tokens(self, backbone_has_them: bool) -> None:
        if self.needs_tokens and not backbone_has_them:
            raise Inapplicable(
                f"{self.method} needs a vision transformer, and {self.backbone} is not one. "
                f"Use one such as {TIMM}{DEFAULT_ENCODER}."
            )

    def unread(self) -> set[str]:
        unread = {"width"} if self.pretrained else {"adapter_width", "pooling"}
        unread |= set() if self.backbone == "resnet12" and self.trains else {"dropblock_rate"}
        return super().unread() | unread
