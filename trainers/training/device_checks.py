"""A method's first steps on a device, held against the same steps on the CPU."""

import math
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.config import Config
from trainers.data.benchmarks.synthetic import Synthetic
from trainers.data.episodes import fixed_episodes
from trainers.device.detection import describe
from trainers.device.torch_internals import TorchDispatchMode, tree_map_only
from trainers.methods import config_class
from trainers.options import Value, show
from trainers.scoring.accuracy import count_correct
from trainers.training.budgets import load_budget
from trainers.training.loop import Loop
from trainers.training.pace_probe import seconds_a_call

CPU = torch.device("cpu")
# Adam turns the least rounding in a gradient into a whole step, so the steps are kept short.
SMALL: dict[str, Value] = {"width": 32, "image_size": 32, "ways": 3, "shots": 2, "lr": 1e-5}
STEPS = 3
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 0.01, 0.05
DRAWS = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "multinomial"),
    *("uniform_", "normal_", "bernoulli", "bernoulli_", "exponential_"),
}


class _DrawsOnTheHost(TorchDispatchMode):
    """Each kind of device has its own generator, and would see other crops than the CPU."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name not in DRAWS:
            return func(*args, **kwargs)
        move, on_host = torch.ops.aten._to_copy, {"device": CPU} if "device" in kwargs else {}
        drawn = func(
            *tree_map_only(Tensor, lambda x: move(x, device=CPU), args), **kwargs | on_host
        )
        if name.endswith("_"):
            return args[0].copy_(drawn)
        return move(drawn, device=kwargs.get("device") or getattr(args[0], "device", CPU))


@dataclass(frozen=True)
class DeviceCheck:
    label: str
    episodes_a_second: float | None = None
    fault: str = ""


def describe_build(device: torch.device) -> str:
    return f"{describe(device)}; torch {torch.__version__}; Python {platform.python_version()}"


def _first_steps(config: Config, device: torch.device) -> tuple[list[float], Tensor]:
    """Their losses, and the first one's gradient. A short test follows, which must only run."""
    loop = Loop.untrained(config, Synthetic(config.dataset), device)
    with _DrawsOnTheHost():  # type: ignore[no-untyped-call]
        losses = [loop.advance()["loss"].item()]
        weights = loop.learner.parameters()
        gradient = torch.cat([each.grad.flatten() for each in weights if each.grad is not None])
        losses += [loop.advance()["loss"].item() for _ in range(STEPS - 1)]
    episodes = fixed_episodes(loop.loader.catalog, "validation", 2, config.ways, config.shots + 2)
    count_correct(loop.learner, loop.loader, episodes, config.shots)
    return losses, gradient.cpu()


def disagreement(options: dict[str, Value], device: torch.device) -> str:
    """Empty if the device's numbers are the CPU's, up to rounding."""
    config = load_budget("demo").resolve(options | SMALL)
    losses, gradient = _first_steps(config, device)
    if not all(map(math.isfinite, losses)):
        return f"its losses are {losses}"
    if device == CPU:
        return ""
    expected, true_gradient = _first_steps(config, CPU)
    if not np.allclose(losses, expected, rtol=LOSS_TOLERANCE):
        return f"its losses are {np.round(losses, 3)}, and the CPU's {np.round(expected, 3)}"
    error = float((gradient - true_gradient).norm() / true_gradient.norm())
    return "" if error <= GRADIENT_TOLERANCE else f"its gradient is {error:.0%} off the CPU's"


def _episodes_a_second(options: dict[str, Value], device: torch.device) -> float:
    config = load_budget("quick").resolve(options | {"dataset": load_budget("demo").dataset})
    return config.episodes_an_update / seconds_a_call(
        Loop.untrained(config, Synthetic(config.dataset), device).advance, device
    )


def check_on_device(method: str, device: torch.device) -> Iterator[DeviceCheck]:
    for variant in ({}, *config_class(method).variants):
        label = " ".join([method, *(f"{key}={show(value)}" for key, value in variant.items())])
        options = {"method": method, **variant}
        try:
            fault = disagreement(options, device)
            yield DeviceCheck(label, None if fault else _episodes_a_second(options, device), fault)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            yield DeviceCheck(label, fault=f"{type(error).__name__}: {cause}")
