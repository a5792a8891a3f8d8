"""Rewards, their baselines, and the REINFORCE loss (Williams, 1992)."""

import torch
from torch import Tensor

from trainers.config import Config
from trainers.methods.prototypes import distance_scale, squared_distances


def image_rewards(features: Tensor, config: Config) -> Tensor:
    """The probability of each strip's true class: [rollouts, n, features] to [rollouts, n].

    Prototypes come from the episode's other images, so that support images earn a reward too, and
    two rollouts of an image differ only by its own patches.
    """
    by_class = features.unflatten(1, (config.ways, -1))
    images = by_class.mean(dim=0)
    totals, count = images.sum(dim=1, keepdim=True), images.shape[1]
    to_own = (by_class - (totals - images) / (count - 1)).square().sum(dim=-1, keepdim=True)
    to_each = squared_distances(by_class, totals[:, 0] / count)
    own = torch.eye(config.ways, dtype=torch.bool, device=features.device)[:, None]
    logits = -distance_scale(config, features.shape[-1]) * torch.where(own, to_own, to_each)
    return (logits.softmax(dim=-1) * own).sum(dim=-1).flatten(1)


def rollout_advantages(rewards: Tensor) -> Tensor:
    """[rollouts, n] rewards against the same image's other rollouts, scaled to unit spread."""
    centred = rewards - rewards.mean(dim=0)
    return centred / (centred.square().mean().sqrt() + 1e-6)


def reinforce_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Equation 7 on [rollouts, n, K], with the minus sign that makes it raise the reward."""
    return -(advantages.detach() * log_probs).mean()
