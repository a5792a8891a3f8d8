"""An agent that encodes the image once, and steps toward the places that it scores highly.

Each patch has a distribution over goals, and each goal has one route. The probability of an action
is the mass of the goals whose routes take it next, among those whose routes agree with the walk so
far. Drawing a goal and following its route samples exactly that policy, with no loop over steps.
Independent draws at each step would only jitter around one place; these explore the whole image.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainers.backbones.base import conv_norm
from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.methods.fewxat_agent.walks import (
    Agent,
    Walk,
    destinations,
    entropy_of,
    move,
    start_corners,
)
from trainers.methods.patches import PATCHES, last_corner, patch_side

# Goals lie this many pixels apart, or more where the map would have over MAX_CELLS a side.
STRIDE = 4
MAX_CELLS = 24
# Finite, so that a goal out of reach adds 0 and not NaN to the entropy.
OUT_OF_REACH = -1e4


class Choice(NamedTuple):
    goal: Tensor  # [rollouts, n]
    step_log_probs: Tensor  # [rollouts, n, K]
    entropy: Tensor
    goal_log_probs: Tensor  # [rollouts, n, goals]


def plan_routes(goals: Tensor, config: AgentConfig) -> Tensor:
    """[goals, 2] to [patches, goals, K, 2]. Each step takes the action that ends nearest."""
    corners = start_corners(config)[:, None].expand(-1, len(goals), -1)
    steps = []
    for _ in range(config.num_steps):
        gaps = (destinations(corners, config) - goals[:, None]).square().sum(dim=-1)
        corners = move(corners, gaps.argmin(dim=-1), config)
        steps.append(corners)
    return torch.stack(steps, dim=2)


def steps_in_common(routes: Tensor) -> Tensor:
    """[patches, goals, goals]: for how many steps from the start two routes agree."""
    together = torch.ones(PATCHES, routes.shape[1], routes.shape[1], dtype=torch.bool)
    count = torch.zeros_like(together, dtype=torch.long)
    for corners in routes.unbind(dim=2):
        together &= (corners[:, :, None] == corners[:, None]).all(dim=-1)
        count += together
    return count


class MapAgent(Agent):
    routes: Tensor
    in_common: Tensor
    reach: Tensor
    # In which the patches choose.
    order = (0, 1, 2)
    # Of overlap_penalty.
    penalty_share = 1.0

    def __init__(self, config: AgentConfig) -> None:
        super().__init__(config)
        cells = min(config.image_size // STRIDE, MAX_CELLS)
        self.view_size = cells * STRIDE
        window = round(cells / 3)
        self.channels = max(config.width // 2, 16)
        self.scorer = self.make_scorer(self.channels, cells, window)
        axis = torch.linspace(0, last_corner(config.image_size), cells - window + 1).round().long()
        goals = torch.cartesian_prod(axis, axis).flip(-1)
        routes = plan_routes(goals, config)
        gaps = (routes[:, :, -1] - goals).abs().amax(dim=-1)
        reached = gaps <= gaps.amin(dim=1, keepdim=True).clamp(min=config.step_size)
        self.register_buffer("routes", routes, persistent=False)
        self.register_buffer("in_common", steps_in_common(routes), persistent=False)
        self.register_buffer("reach", torch.where(reached, 0, OUT_OF_REACH), persistent=False)

    def make_scorer(self, channels: int, cells: int, window: int) -> nn.Module:
        return nn.Sequential(
            conv_norm(3, channels, stride=2),
            nn.ReLU(inplace=True),
            conv_norm(channels, channels, stride=2),
            nn.ReLU(inplace=True),
            conv_norm(channels, channels, dilation=2),
            nn.ReLU(inplace=True),
            # What a patch would cover from each goal.
            nn.AvgPool2d(window, stride=1),
            nn.BatchNorm2d(channels),
            nn.Conv2d(channels, PATCHES, 1, bias=False),
        )

    def _step_log_probs(self, patch: int, goal: Tensor, log_probs: Tensor) -> Tensor:
        """[..., K]: each step's share of the mass that was left before it."""
        parting = log_probs.new_zeros(*goal.shape, self.config.num_steps + 1)
        parting = parting.scatter_add(-1, self.in_common[patch, goal], log_probs.exp())
        left = parting.flip(-1).cumsum(dim=-1).flip(-1)
        return left.log().diff(dim=-1)

    def choices(self, images: Tensor, scores: Tensor) -> list[Choice]:
        """Of each patch, from the scorer's [rollouts, n, patches, goals]."""
        side, logits = patch_side(self.config.image_size), list(scores.unbind(dim=2))
        choices, penalty = {}, self.penalty_share * self.config.overlap_penalty
        for turn, patch in enumerate(self.order, 1):
            log_probs = logits[patch].log_softmax(dim=-1)
            goal = self.choose(log_probs)
            steps = self._step_log_probs(patch, goal, log_probs)
            choices[patch] = Choice(goal, steps, entropy_of(log_probs).mean(), log_probs)
            for later in self.order[turn:]:
                apart = (self.routes[later, :, -1] - self.routes[patch, goal, None, -1]).abs()
                overlap = (1 - apart / side).clamp(min=0).prod(dim=-1)
                logits[later] = logits[later] - penalty * overlap
        return [choices[patch] for patch in range(PATCHES)]

    def view_of(self, images: Tensor) -> Tensor:
        if self.view_size != self.config.image_size:
            images = nn.functional.interpolate(images, self.view_size, mode="bilinear")
        return images

    def walk(self, images: Tensor, rollouts: int = 1) -> Walk:
        images = self.view_of(images)
        scores = self.scorer(images).flatten(2) + self.reach
        choices = self.choices(images, scores.expand(rollouts, -1, -1, -1))
        goals, steps, entropies, _ = zip(*choices, strict=True)
        return Walk(
            torch.stack([self.routes[patch, goal] for patch, goal in enumerate(goals)], dim=3),
            torch.stack(steps).sum(dim=0),
            torch.stack(entropies).sum() / self.config.num_steps,
        )
