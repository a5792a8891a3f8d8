"""The optimiser and the schedule of its learning rate."""

import math
from collections import defaultdict
from typing import Any

import torch

from trainers.config import Config
from trainers.methods.base import Learner

FACTOR = "rate_factor"


def optimiser_for(learner: Learner[Any], device: torch.device) -> torch.optim.Optimizer:
    config, factors = learner.config, learner.rate_multiples()
    by_factor = defaultdict(list)
    for weight in learner.parameters():
        if weight.requires_grad:
            by_factor[factors.get(weight, 1)].append(weight)
    groups = [{"params": weights, FACTOR: factor} for factor, weights in by_factor.items()]
    settings: dict[str, Any] = {
        "weight_decay": config.weight_decay,
        "fused": device.type == "cuda" or None,
    }
    if config.uses_sgd:
        # Without momentum the two kinds are one, and PyTorch refuses Nesterov's.
        settings["nesterov"] = config.optimizer == "nesterov" and config.momentum > 0
        return torch.optim.SGD(groups, config.stage_lr, config.momentum, **settings)
    kind = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
    return kind(groups, config.stage_lr, **settings)


def rate_at(config: Config, step: int) -> float:
    """Counting from 0. It has no state, so a resumed trial needs none of it."""
    warm = round(config.warmup * config.steps)
    share = min(1, (step + 1) / (warm + 1))
    if config.schedule == "cosine" and step > warm:
        share = (1 + math.cos(math.pi * (step - warm) / max(1, config.steps - warm))) / 2
    if config.schedule == "steps":
        passed = sum(step >= max(1, round(each * config.steps)) for each in config.milestone_shares)
        share *= config.lr_decay**passed
    return config.stage_lr * share


def set_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        # A released checkpoint's groups have no factor.
        group["lr"] = rate * group.get(FACTOR, 1)
