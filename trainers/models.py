"""The model file: a learner's best weights, with the options and part names that rebuild it."""

from pathlib import Path
from typing import Any

import torch

from trainers.config import Config
from trainers.errors import Refusal
from trainers.files import atomic
from trainers.methods import build_learner, make_config
from trainers.methods.base import Learner
from trainers.records import check_format

# 2 added class_names.
MODEL_FORMAT = 2


def place(learner: Learner[Any], device: torch.device) -> Learner[Any]:
    learner.to(device)
    for weight in learner.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    return learner


def weights_of(learner: Learner[Any]) -> dict[str, torch.Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in learner.state_dict().items()}


def save_model(path: Path, learner: Learner[Any], part_names: tuple[str, ...]) -> None:
    content = {
        "format": MODEL_FORMAT,
        "options": learner.config.values(),
        "part_names": list(part_names),
        "class_names": list(learner.class_names),
        "weights": weights_of(learner),
    }
    with atomic(path) as draft:
        torch.save(content, draft)


def load_model(path: Path, config: Config | None = None) -> Learner[Any]:
    """The saved learner, on the CPU and ready to score. `config` may change how it scores."""
    content = torch.load(path, map_location="cpu", weights_only=True)
    check_format(content.get("format"), MODEL_FORMAT, str(path))
    saved = make_config(content["options"])
    if config and config.method != saved.method:
        raise Refusal(f"{path} holds a {saved.method} model, not a {config.method} one.")
    class_names = tuple(content.get("class_names", ()))
    learner = build_learner(config or saved, len(content["part_names"]), class_names)
    learner.load_state_dict(content["weights"])
    return learner.eval()
