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
from trainers.config.patches import PATCHES, patch_side
from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.methods.fewxat_agent.walks import Agent, Walk, move, start_corners, strides
from trainers.methods.patches import last_corner

# Goals lie this many pixels apart, or more where the map would have over MAX_CELLS a side.
STRIDE = 4
MAX_CELLS = 24
# Finite, so that a goal out of reach adds 0 and not NaN to the entropy.
OUT_OF_REACH = -1e4


class Choices(NamedTuple):
    goals: Tensor  # [rollouts, n, patches]
    # [rollouts, n, patches, goals]: what each patch added to the scores. It is not learnt.
    biases: Tensor


def plan_routes(goals: Tensor, config: AgentConfig) -> Tensor:
    """[goals, 2] to [patches, goals, K, 2]. Each step takes the action that ends nearest."""
    corners = start_corners(config)[:, None].expand(-1, len(goals), -1)
    steps, moves = [], strides(config)
    for _ in range(config.num_steps):
        gaps = (move(corners[:, :, None], moves, config) - goals[:, None]).square().sum(dim=-1)
        corners = move(corners, moves[gaps.argmin(dim=-1)], config)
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
    patches: Tensor
    crowding: Tensor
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
        self.register_buffer("patches", torch.arange(PATCHES), persistent=False)
        self.register_buffer("crowding", self._crowding(routes[:, :, -1]), persistent=False)

    def _crowding(self, ends: Tensor) -> Tensor:
        """[patches, goals, patches, goals]: what one's goal takes from a later patch's scores."""
        apart = (ends[:, :, None, None] - ends).abs()
        overlap = (1 - apart / patch_side(self.config.image_size)).clamp(min=0).prod(dim=-1)
        turns = torch.tensor(self.order).argsort()
        is_later = (turns[:, None] < turns)[:, None, :, None]
        return self.penalty_share * self.config.overlap_penalty * overlap * is_later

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

    def choices(self, images: Tensor, scores: Tensor) -> Choices:
        """From the scorer's [rollouts, n, patches, goals]."""
        goals, biases = {}, torch.zeros_like(scores)
        for patch in self.order:
            goals[patch] = self.choose(scores[:, :, patch] + biases[:, :, patch])
            if patch != self.order[-1]:
                biases = biases - self.crowding[patch, goals[patch]]
        return Choices(torch.stack([goals[patch] for patch in range(PATCHES)], dim=2), biases)

    def surprises(self, log_probs: Tensor, biases: Tensor) -> Tensor:
        """Of each goal. Their expectation is the policy's entropy."""
        return -log_probs

    def policy(self, images: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The goals that it chose, the probabilities of all, and a patch's mean entropy."""
        goals, biases = self.choices(images, scores.detach())
        log_probs = (scores + biases).log_softmax(dim=-1)
        probabilities = log_probs.exp()
        entropy = (probabilities * self.surprises(log_probs, biases)).sum() / goals.numel()
        return goals, probabilities, entropy

    def _step_log_probs(self, goals: Tensor, probabilities: Tensor) -> Tensor:
        """[..., patches, K]: each step's share of the mass that was left before it."""
        steps = torch.arange(self.config.num_steps + 1, device=goals.device)
        agrees = self.in_common[self.patches, goals][..., None] >= steps
        left = probabilities[..., None, :] @ agrees.to(probabilities.dtype)
        return left.squeeze(-2).log().diff(dim=-1)

    def view_of(self, images: Tensor) -> Tensor:
        if self.view_size != self.config.image_size:
            images = nn.functional.interpolate(images, self.view_size, mode="bilinear")
        return images

    def _scores(self, view: Tensor, rollouts: int) -> Tensor:
        scores: Tensor = self.scorer(view).flatten(2) + self.reach
        return scores.expand(rollouts, -1, -1, -1)

    def _routes_to(self, goals: Tensor) -> Tensor:
        return self.routes[self.patches, goals].transpose(2, 3)

    def stops(self, images: Tensor) -> Tensor:
        view = self.view_of(images)
        return self._routes_to(self.choices(view, self._scores(view, 1)).goals)[0]

    def walk(self, images: Tensor, rollouts: int = 1) -> Walk:
        view = self.view_of(images)
        goals, probabilities, entropy = self.policy(view, self._scores(view, rollouts))
        return Walk(
            self._routes_to(goals),
            self._step_log_probs(goals, probabilities).sum(dim=2),
            entropy * (PATCHES / self.config.num_steps),
        )
