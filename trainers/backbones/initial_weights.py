"""Filling a backbone with weights from elsewhere. They match by order, as names differ."""

import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from trainers.common.digests import PIN, pinned
from trainers.errors import Refusal

# The keys under which training scripts keep a state dict.
WRAPPERS = ("weights", "state_dict", "model", "params", "model_sd", "state")
ENCODER = "encoder."


def _kind(name: str) -> str:
    return name.rpartition(".")[2]


def fill(backbone: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    """What follows the backbone's weights, such as a classifier, is left out."""
    own = {name: x for name, x in backbone.state_dict().items() if x.is_floating_point()}
    # A network may keep no batch statistics.
    kinds = set(map(_kind, own))
    given = [(name, each) for name, each in weights.items() if _kind(name) in kinds]
    remedy = "Set backbone and width to those of the weights."
    for (name, target), (theirs, value) in zip(own.items(), given, strict=False):
        if (_kind(name), target.shape) != (_kind(theirs), value.shape):
            raise Refusal(
                f"{source} does not fit the backbone: it has {theirs} of shape {list(value.shape)} "
                f"where the backbone has a {_kind(name)} of shape {list(target.shape)}. {remedy}"
            )
    # Further convolutions belong to a deeper network, which only begins like this one.
    if len(given) < len(own) or any(x.dim() == 4 and x.shape[-1] > 1 for _, x in given[len(own) :]):
        raise Refusal(f"{source} has {len(given)} tensors, and the backbone {len(own)}. {remedy}")
    for target, (_, value) in zip(own.values(), given, strict=False):
        target.copy_(value)


def _read(path: Path) -> dict[str, Tensor]:
    try:
        content = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise Refusal(
            f"{path} is not a file of tensors alone. Save one with "
            "torch.save(network.state_dict(), FILE)."
        ) from error
    content = content if isinstance(content, dict) else {}
    inner = next((content[key] for key in WRAPPERS if isinstance(content.get(key), dict)), content)
    tensors = {str(name): each for name, each in inner.items() if isinstance(each, Tensor)}
    return {name: tensors[name] for name in tensors if name.startswith(ENCODER)} or tensors


def start_from(init: str, backbones: Iterable[nn.Module]) -> None:
    """`init` is PATH@DIGEST."""
    file, _, planned = init.rpartition(PIN)
    if not pinned(file).endswith(planned):
        raise Refusal(f"{file} has changed since the trial was planned. Repeat the command.")
    weights = _read(Path(file))
    for backbone in backbones:
        fill(backbone, weights, file)
