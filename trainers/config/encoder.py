"""The options of the encoder, and of the images that it is given."""

from dataclasses import dataclass
from typing import Final, Literal

from trainers.common import registry
from trainers.common.digests import PIN
from trainers.config.declarations import Declarations
from trainers.errors import Inapplicable, Refusal
from trainers.options import Role, option

BackboneName = Literal[
    "conv4", "resnet10", "resnet12", "resnet12_narrow", "resnet18", "resnet50", "wrn28_10"
]
TIMM = "timm:"
ALL_BLOCKS: Final = "all"
Blocks = int | Literal["all"]
# The one width that kernels=fused is compiled for.
FUSED_WIDTH = 64
DEFAULT_ENCODER = "vit_small_patch14_reg4_dinov2.lvd142m"


def require_blocks(name: str, count: int, unfrozen: Blocks) -> None:
    if unfrozen != ALL_BLOCKS and unfrozen > count:
        raise Refusal(
            f"unfrozen_blocks is {unfrozen}, and {name} has {count}. Use fewer, or {ALL_BLOCKS}."
        )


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
    unfrozen_blocks: Blocks = option(
        0, "how many of a pretrained encoder's last blocks train, or all", least=0, omitted_at=0
    )
    unfrozen_lr: float = option(
        1e-5,
        "the learning rate of a pretrained encoder's unfrozen_blocks",
        above=0,
        most=1e30,
        omitted_at=1e-5,
        affects_pace=False,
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
    kernels: Literal["torch", "fused"] = option(
        "torch",
        "what trains conv4 on a CPU in float32; fused is faster, and needs a C compiler",
        role=Role.RESOURCE,
        omitted_at="torch",
        searchable=False,
    )

    @property
    def from_timm(self) -> bool:
        return self.backbone.startswith(TIMM)

    @property
    def declared_pretrained(self) -> bool | None:
        """What a plugin's backbone says of itself."""
        added = registry.BACKBONES.get(self.backbone)
        return added.classes[0].pretrained if added else None

    @property
    def holds_trunk(self) -> bool:
        """Whether the backbone has a pretrained trunk, which is frozen but for unfrozen_blocks."""
        return self.from_timm or bool(self.declared_pretrained)

    @property
    def encoder_is_fixed(self) -> bool:
        return self.from_timm and not (self.adapter_width or self.unfrozen_blocks)

    @property
    def in_bfloat16(self) -> bool:
        return self.precision == "bfloat16"

    @property
    def fuses(self) -> bool:
        return self.kernels == "fused" and "kernels" not in self.unread()

    def require_tokens(self, backbone_has_them: bool) -> None:
        if self.needs_tokens and not backbone_has_them:
            raise Inapplicable(
                f"{self.method} needs a vision transformer, and {self.backbone} is not one. "
                f"Use one such as {TIMM}{DEFAULT_ENCODER}."
            )

    def unread(self) -> set[str]:
        unread = {"width"} if self.from_timm else {"adapter_width", "pooling"}
        if not (self.holds_trunk and self.trains):
            unread |= {"unfrozen_blocks", "unfrozen_lr"}
        unread |= set() if self.unfrozen_blocks else {"unfrozen_lr"}
        unread |= set() if self.backbone == "resnet12" and self.trains else {"dropblock_rate"}
        fusable = (self.backbone, self.width, self.precision) == ("conv4", FUSED_WIDTH, "float32")
        unread |= set() if fusable and self.trains else {"kernels"}
        return super().unread() | unread
