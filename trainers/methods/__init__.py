"""The lazy registry of methods.

A method is a package here. Its `config.py` sets `CONFIG` and imports no torch; its `learner.py`
sets `LEARNER` and is imported only to train or score.
"""

import pkgutil
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainers.config import Config
from trainers.errors import Refusal, unknown
from trainers.options import Value, options_of, show

if TYPE_CHECKING:
    from trainers.methods.base import Learner


@cache
def method_names() -> tuple[str, ...]:
    return tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)


def config_class(method: str) -> type[Config]:
    if method not in method_names():
        raise unknown("method", method, method_names())
    found: type[Config] = import_module(f"{__name__}.{method}.config").CONFIG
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


def build_learner(config: Config, part_count: int) -> "Learner[Any]":
    learner: Learner[Any] = import_module(f"{__name__}.{config.method}.learner").LEARNER(
        config, part_count
    )
    return learner
