"""A frozen vision transformer's tokens: what each sees, and what it makes of a few alone."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from trainers.backbones.base import casting
from trainers.backbones.pretrained import TimmTrunk
from trainers.errors import Refusal

SMALLEST_GRID = 4
# The argument by which a rotary transformer tells each block where its tokens lie.
PLACES = "rope"


class Look(NamedTuple):
    # [n, grid x grid, features]. Each knows the whole image, so none is evidence from its place.
    tokens: Tensor
    # [n, grid, grid]: where the class token looks in the last block.
    attention: Tensor


class Sealed(NamedTuple):
    # [n, groups, features]
    pooled: Tensor
    # [n, groups, tokens of a group, features]
    tokens: Tensor


class Tokens:
    def __init__(self, trunk: TimmTrunk, in_bfloat16: bool) -> None:
        self.trunk, self.in_bfloat16 = trunk, in_bfloat16
        model, size = trunk.model, trunk.shape[0]
        if getattr(model, "cls_token", None) is None or not hasattr(model.blocks[-1], "attn"):
            raise Refusal(f"{trunk.name} has no class token to attend with. Use another encoder.")
        pixels = model.patch_embed.patch_size[0]
        self.grid: int = size // pixels
        if size % pixels or self.grid < SMALLEST_GRID:
            raise Refusal(
                f"{trunk.name} cuts an image into squares of {pixels} px, so the image size must "
                f"be a multiple of that and at least {SMALLEST_GRID * pixels}, not {size}."
            )

    def _features(self, images: Tensor) -> Tensor:
        with casting(images, self.in_bfloat16):
            features: Tensor = self.trunk.model.forward_features(self.trunk.renormalised(images))
        return features.float()

    def look(self, images: Tensor) -> Look:
        model, seen, places = self.trunk.model, list[Tensor](), list[Tensor | None]()
        layer, first = model.blocks[-1].attn, model.num_prefix_tokens
        with (
            layer.q_norm.register_forward_hook(lambda module, given, made: seen.append(made)),
            layer.k_norm.register_forward_hook(lambda module, given, made: seen.append(made)),
            layer.register_forward_pre_hook(
                lambda module, given, named: places.append(named.get(PLACES)), with_kwargs=True
            ),
        ):
            tokens = self._features(images)[:, first:]
        # [n, heads, tokens, features]
        queries, keys = (each.float() for each in seen)
        if places[0] is not None:
            from timm.layers.pos_embed_sincos import apply_rot_embed_cat

            turned = apply_rot_embed_cat(keys[:, :, first:], places[0], half=layer.rotate_half)
            keys = torch.cat([keys[:, :, :first], turned], dim=2)
        scores = (queries[:, :, :1] * keys).sum(dim=-1) * layer.scale
        attention = scores.softmax(dim=-1).mean(dim=1)[:, first:]
        return Look(tokens, attention.unflatten(1, (self.grid, self.grid)))

    def window(self, corners: Tensor, side: int) -> Tensor:
        """[..., 2] columns and rows of top left tokens, to [..., side x side] tokens' numbers."""
        columns, rows = (corners[..., None] + torch.arange(side, device=corners.device)).unbind(-2)
        return (rows[..., None] * self.grid + columns[..., None, :]).flatten(-2)

    def sealed(self, images: Tensor, groups: Tensor) -> Sealed:
        """Encodes each of [n, groups, tokens' numbers] with all other tokens removed.

        They go before the first block, when each still knows only its own pixels and place.
        """
        model, first = self.trunk.model, self.trunk.model.num_prefix_tokens
        leading = torch.arange(first, device=groups.device).expand(*groups.shape[:2], -1)
        kept = torch.cat([leading, groups + first], dim=-1)

        def remove_the_rest(block: nn.Module, given: tuple[Tensor]) -> Tensor:
            image = torch.arange(len(kept), device=kept.device)[:, None, None]
            return given[0][image, kept].flatten(0, 1)

        def keep_their_places(block: nn.Module, given: object, named: dict[str, Any]) -> None:
            if (places := named.get(PLACES)) is not None:
                by_head = places.reshape(-1, *places.shape[-2:])
                named[PLACES] = by_head[:, groups.flatten(0, 1)].transpose(0, 1)

        with ExitStack() as hooks:
            hooks.enter_context(model.blocks[0].register_forward_pre_hook(remove_the_rest))
            for block in model.blocks:
                hook = block.register_forward_pre_hook(keep_their_places, with_kwargs=True)
                hooks.enter_context(hook)
            features = self._features(images)
        pooled, shape = model.forward_head(features, pre_logits=True), groups.shape[:2]
        return Sealed(pooled.unflatten(0, shape), features[:, first:].unflatten(0, shape))
