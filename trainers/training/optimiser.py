"""The optimiser and the schedule of its learning rate."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from trainers.config import Config
from trainers.device.graphs import RECORDERS
from trainers.device.torch_internals import tree_map_only
from trainers.methods.base import Learner

FACTOR = "rate_factor"


def optimiser_for(learner: Learner[Any], device: torch.device) -> torch.optim.Optimizer:
    config, factors = learner.config, learner.rate_multiples()
    by_factor = defaultdict(list)
    for weight in learner.parameters():
        if weight.requires_grad:
            by_factor[factors.get(weight, 1)].append(weight)
    groups: list[dict[str, Any]] = [{"params": by_factor[x], FACTOR: x} for x in by_factor]
    if on_a_gpu := device.type in RECORDERS:
        # A graph would fix a Python number. The eager step has the same, so as to round alike.
        for group in groups:
            group["lr"] = torch.full((), config.stage_lr * group[FACTOR], device=device)
    settings: dict[str, Any] = {"weight_decay": config.weight_decay, "fused": on_a_gpu or None}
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
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate * group[FACTOR])
        else:
            group["lr"] = rate * group[FACTOR]


def saved_state(optimiser: torch.optim.Optimizer) -> dict[str, Any]:
    """The same on every device."""
    saved: dict[str, Any] = tree_map_only(Tensor, Tensor.cpu, optimiser.state_dict())
    return saved | {"param_groups": [x | {"lr": float(x["lr"])} for x in saved["param_groups"]]}


def load_state(optimiser: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """It keeps its own settings, since another kind of device may have saved these."""
    pairs = zip(optimiser.param_groups, saved["param_groups"], strict=True)
    rates = [group["lr"] for group in optimiser.param_groups]
    groups = [own | {"params": theirs["params"], "lr": theirs["lr"]} for own, theirs in pairs]
    optimiser.load_state_dict(saved | {"param_groups": groups})
    for group, rate in zip(optimiser.param_groups, rates, strict=True):
        group["lr"] = rate
