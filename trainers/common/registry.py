"""Methods and backbones by name: the shipped ones, and those that plugins have added.

A shipped method is a package in `trainers/methods`. Its `config.py` sets `CONFIG` and imports no
torch. Its `learner.py` sets `LEARNER`, and is imported only to train or score.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from trainers.errors import unknown

SHIPPED = "trainers.methods"


@dataclass(frozen=True)
class Added:
    plugin: str
    # What stands for the plugin's source in ids.
    digest: str
    # A method's Config and Learner classes, or a Backbone class.
    classes: tuple[Any, ...]
    # Digests of what the source does, and of its bytes, which name its copy in the cache.
    meaning: str
    snapshot: str
    sources: dict[str, bytes]


METHODS: dict[str, Added] = {}
BACKBONES: dict[str, Added] = {}


@cache
def shipped_methods() -> tuple[str, ...]:
    modules = pkgutil.iter_modules(import_module(SHIPPED).__path__)
    return tuple(module.name for module in modules if module.ispkg)


def method_names() -> tuple[str, ...]:
    return tuple(dict.fromkeys([*shipped_methods(), *METHODS]))


def config_of(method: str) -> Any:
    if method not in method_names():
        raise unknown("method", method, method_names())
    added = METHODS.get(method)
    return added.classes[0] if added else import_module(f"{SHIPPED}.{method}.config").CONFIG


def learner_of(method: str) -> Any:
    added = METHODS.get(method)
    return added.classes[1] if added else import_module(f"{SHIPPED}.{method}.learner").LEARNER


def methods_that(declare: Callable[[Any], bool]) -> list[str]:
    return [name for name in method_names() if declare(config_of(name))]


def added_behind(method: str, backbone: str, patches: str) -> list[Added]:
    found = METHODS.get(method), BACKBONES.get(backbone), METHODS.get(patches)
    return [each for each in found if each]


def digests_of(added: list[Added]) -> list[str]:
    return sorted({each.digest for each in added})
