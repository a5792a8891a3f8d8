"""What Python remembers from one step to the next. A replay runs no Python, and would freeze it."""

import pickle
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from trainers.device.torch_internals import tree_leaves
from trainers.methods.base import Learner


def _namespaces(learner: Learner[Any]) -> Iterator[tuple[str, Mapping[str, object]]]:
    for path, module in learner.named_modules(prefix="self"):
        yield path, vars(module)
    for added in learner.config.added:
        for each in added.classes:
            yield each.__name__, vars(each)
            yield each.__module__, getattr(sys.modules.get(each.__module__), "__dict__", {})


def _content(value: object) -> object:
    # A graph follows the device's tensors, as long as they stay the same ones.
    if isinstance(value, nn.Module) or (isinstance(value, Tensor) and not value.is_cpu):
        return id(value)
    try:
        return pickle.dumps(value)
    except Exception:
        return id(value)


class HostState:
    """Of the learner's modules, a plugin's classes and globals, and the host's generators."""

    def __init__(self, learner: Learner[Any]) -> None:
        # Kept, so that no other object can take one's id.
        self._values = {
            f"{path}.{name}": tree_leaves(value)
            for path, namespace in _namespaces(learner)
            for name, value in list(namespace.items())
            if not name.startswith("__")
        }
        self._values["Python's generator"] = [random.getstate()]
        self._values["NumPy's generator"] = [np.random.get_state()]
        self._contents = {name: [*map(_content, x)] for name, x in self._values.items()}

    def change_since(self, earlier: "HostState") -> str:
        """The name of something that differs, if anything does."""
        now, before = self._contents, earlier._contents
        return next((name for name in now | before if now.get(name) != before.get(name)), "")
