"""A pretrained network, held as it came but for the blocks that a trial unfreezes."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from trainers.config.encoder import ALL_BLOCKS, Blocks, require_blocks
from trainers.errors import Refusal


def block_starts(model: nn.Module) -> list[nn.Parameter]:
    """The first weight of each block: as timm groups a model's, or else of each child."""
    weights = dict(model.named_parameters())
    if hasattr(model, "group_matcher"):
        from timm.models import group_parameters

        matcher: Any = model.group_matcher
        _stem, *firsts = (names[0] for names in group_parameters(model, matcher()).values())
        # The final norm may be a group too, but is not numbered.
        numbered = {name for name in firsts if re.search(r"(\.\d+|\d\.\w+)\.", name)}
        return [weights[name] for name in weights if name in numbered]
    children = [each for each in model.children() if list(each.parameters())]
    if len(children) == 1 and (inner := block_starts(children[0])):
        return inner
    return [next(each.parameters()) for each in children]


def _digest(weights: Mapping[str, Tensor]) -> str:
    content = hashlib.sha256()
    for name, weight in weights.items():
        # Position embeddings are resized on loading, which rounds differently by machine.
        if "pos" not in name:
            content.update(name.encode() + weight.cpu().flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()


class PretrainedTrunk(nn.Module):
    """It always runs as in a test: an episode is too small to renew batch statistics from."""

    def __init__(self, name: str, model: nn.Module, unfrozen: Blocks = 0) -> None:
        super().__init__()
        self.name = name
        self.model: Any = model.eval().requires_grad_(False)
        weights = list(model.named_parameters())
        first = 0 if unfrozen else len(weights)
        if unfrozen and unfrozen != ALL_BLOCKS:
            require_blocks(name, len(starts := block_starts(model)), unfrozen)
            first = [each is starts[-unfrozen] for _, each in weights].index(True)
        # With whatever follows the blocks, such as a final norm.
        self.unfrozen = {name for name, _ in weights[first:]}
        for _, weight in weights[first:]:
            weight.requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        self.model.eval()
        return self

    def fetch(self) -> None:
        """Gives it its pretrained weights, if it was not built with them."""

    @property
    def digest(self) -> str:
        """Of the weights that it has now."""
        return _digest(self.model.state_dict())

    @property
    def held_digest(self) -> str:
        """Of those that no stage of its trial changes."""
        return _digest({k: v for k, v in self.model.state_dict().items() if k not in self.unfrozen})

    def require_held(self) -> None:
        """Ids, checkpoints and captions all rely on unfrozen_blocks to say what trains."""
        for name, weight in self.model.named_parameters():
            if weight.requires_grad and name not in self.unfrozen:
                raise Refusal(
                    f"The method's code unfreezes {name} of the pretrained {self.name}, as "
                    f"requires_grad_(True) does. Set the option unfrozen_blocks={ALL_BLOCKS}, or a "
                    "number of last blocks, in place of that call."
                )

    def forward(self, images: Tensor) -> Tensor:
        if self.training:
            self.require_held()
        return self.features(images)

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.model(images)
        return features


def trunks_in(module: nn.Module) -> list[PretrainedTrunk]:
    return [each for each in module.modules() if isinstance(each, PretrainedTrunk)]
