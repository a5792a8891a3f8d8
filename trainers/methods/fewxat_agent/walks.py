"""The agent's world: where patches start, how they move, and what a policy returns."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainers.config.patches import PATCHES, patch_side
from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.methods.patches import last_corner

# Stay, up, down, left, right, as (x, y).
MOVES = ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0))


class Walk(NamedTuple):
    corners: Tensor  # [rollouts, n, K, patches, 2] after each step
    log_probs: Tensor  # [rollouts, n, K] of each step's three actions
    entropy: Tensor  # the policy's, a step


def start_corners(config: AgentConfig) -> Tensor:
    """Side by side along the top."""
    return torch.tensor([[patch * patch_side(config.image_size), 0] for patch in range(PATCHES)])


def strides(config: AgentConfig) -> Tensor:
    """[actions, 2] in pixels."""
    return config.step_size * torch.tensor(MOVES)


def move(corners: Tensor, by: Tensor, config: AgentConfig) -> Tensor:
    return (corners + by).clamp(0, last_corner(config.image_size))


class Agent(nn.Module, ABC):
    """A policy. It samples while training, and otherwise takes its likeliest choices."""

    start: Tensor

    def __init__(self, config: AgentConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("start", start_corners(config), persistent=False)

    @abstractmethod
    def walk(self, images: Tensor, rollouts: int = 1) -> Walk: ...

    @abstractmethod
    def stops(self, images: Tensor) -> Tensor:
        """One walk's [n, K, patches, 2] corners, without what only training needs."""

    def final_corners(self, images: Tensor) -> Tensor:
        return self.stops(images)[:, -1]

    def paths(self, images: Tensor) -> Tensor:
        return torch.cat([self.start.expand(len(images), 1, -1, -1), self.stops(images)], dim=1)

    def choose(self, logits: Tensor) -> Tensor:
        if self.training:
            # Gumbel noise: unlike multinomial, it leaves NaN for the loop to report.
            uniform = torch.rand(logits.shape, dtype=logits.dtype, device=logits.device)
            logits = logits - (-uniform.log()).log()
        return logits.argmax(dim=-1)
