"""The methods and backbones that plugins have added to this process, by name."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Added:
    plugin: str
    # Of the plugin's source.
    digest: str
    # A method's Config and Learner classes, or a Backbone class.
    classes: tuple[Any, ...]


METHODS: dict[str, Added] = {}
BACKBONES: dict[str, Added] = {}


def digests_behind(method: str, backbone: str) -> list[str]:
    return sorted({each.digest for each in (METHODS.get(method), BACKBONES.get(backbone)) if each})
