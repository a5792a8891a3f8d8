"""The agent as the paper describes it: a network on the image and its masked copy, run K times."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from trainers.backbones.base import conv_norm
from trainers.config.patches import PATCHES, patch_side
from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.methods.fewxat_agent.walks import MOVES, Agent, Walk, move, strides
from trainers.methods.patches import last_corner

HALVINGS = 4


def patch_spans(size: int) -> Tensor:
    """[corners, size]: 1 for the pixels that a patch covers along an axis, and 0 elsewhere."""
    offsets = torch.arange(size) - torch.arange(last_corner(size) + 1)[:, None]
    return ((offsets >= 0) & (offsets < patch_side(size))).float()


def keep_patches(images: Tensor, corners: Tensor, spans: Tensor) -> Tensor:
    """The images with everything outside their [n, patches, 2] patches set to zero."""
    columns, rows = spans[corners].unbind(dim=2)
    return images * (rows.mT @ columns).clamp(max=1)[:, None]


class PaperAgent(Agent):
    spans: Tensor
    strides: Tensor

    def __init__(self, config: AgentConfig) -> None:
        super().__init__(config)
        layers: list[nn.Module] = []
        inputs, channels, side = 6, max(config.width // 2, 16), config.image_size
        for _ in range(HALVINGS):
            layers += [conv_norm(inputs, channels, stride=2), nn.ReLU(inplace=True)]
            inputs, side = channels, (side + 1) // 2
        actions = nn.Linear(channels * side * side, PATCHES * len(MOVES))
        self.policy = nn.Sequential(*layers, nn.Flatten(), actions)
        self.register_buffer("spans", patch_spans(config.image_size), persistent=False)
        self.register_buffer("strides", strides(config), persistent=False)

    def _steps(self, images: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each one's [n, patches, actions] logits, its actions, and the corners after them."""
        corners = self.start.expand(len(images), -1, -1)
        for _ in range(self.config.num_steps):
            state = torch.cat([images, keep_patches(images, corners, self.spans)], dim=1)
            logits = self.policy(state).unflatten(1, (PATCHES, -1))
            actions = self.choose(logits)
            corners = move(corners, self.strides[actions], self.config)
            yield logits, actions, corners

    def stops(self, images: Tensor) -> Tensor:
        return torch.stack([corners for _, _, corners in self._steps(images)], dim=1)

    def walk(self, images: Tensor, rollouts: int = 1) -> Walk:
        logits, actions, corners = (
            torch.stack(each, dim=1).unflatten(0, (rollouts, -1))
            for each in zip(*self._steps(torch.cat([images] * rollouts)), strict=True)
        )
        log_probs = logits.log_softmax(dim=-1)
        # A mask, as a GPU's deterministic gather takes a dozen kernels to differentiate.
        taken = actions[..., None] == torch.arange(len(MOVES), device=images.device)
        entropy = -(log_probs.exp() * log_probs).sum(dim=(3, 4)).mean()
        return Walk(corners, (log_probs * taken).sum(dim=(3, 4)), entropy)
