"""The lazy registry of methods.

A method is a package here. Its `config.py` sets `CONFIG` and imports no torch; its `learner.py`
sets `LEARNER` and is imported only to train or score.
"""

import pkgutil
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainers import registry
from trainers.config import Config
from trainers.errors import Refusal, unknown
from trainers.options import Value, options_of, show

if TYPE_CHECKING:
    from trainers.methods.base import Learner


@cache
def shipped_methods() -> tuple[str, ...]:
    return tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)


def method_names() -> tuple[str, ...]:
    return (*shipped_methods(), *registry.METHODS)


def config_class(method: str) -> type[Config]:
    if method not in method_names():
        raise unknown("method", method, method_names())
    added = registry.METHODS.get(method)
    found: type[Config] = (
        added.classes[0] if added else import_module(f"{__name__}.{method}.config").CONFIG
    )
    return found


def option_names(method: str) -> set[str]:
    return {"method", *options_of(config_class(method))}


def check_option_names(names: Iterable[str], methods: Iterable[str]) -> None:
    """Refuses an option that none of `methods` has."""
    methods = sorted(set(methods))
    valid = {name for method in methods for name in option_names(method)}
    for name in names:
        if name in valid:
            continue
        owners = [method for method in method_names() if name in option_names(method)]
        if not owners:
            raise unknown("option", name, valid)
        raise Refusal(
            f"{name!r} is an option of {', '.join(owners)}, not of {', '.join(methods)}. "
            f"Remove it, or use one of: {', '.join(sorted(valid))}."
        )


def make_config(values: Mapping[str, Value]) -> Config:
    options: dict[str, Any] = dict(values)
    method = show(options.pop("method"))
    check_option_names(options, [method])
    return config_class(method)(**options)


def build_learner(
    config: Config, part_count: int, class_names: tuple[str, ...] = ()
) -> "Learner[Any]":
    added = registry.METHODS.get(config.method)
    make = (
        added.classes[1] if added else import_module(f"{__name__}.{config.method}.learner").LEARNER
    )
    learner: Learner[Any] = make(config, part_count)
    learner.freeze_pretrained()
    learner.class_names = class_names
    learner.add_classes(len(class_names))
    return learner
