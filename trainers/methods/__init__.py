"""The methods, one package each, and making one from its options."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trainers.common.registry import config_of, learner_of, method_names, shipped_methods
from trainers.config import Config
from trainers.errors import Refusal, unknown
from trainers.options import Value, options_of, show

if TYPE_CHECKING:
    from trainers.methods.base import Learner


def config_class(method: str) -> type[Config]:
    found: type[Config] = config_of(method)
    return found


def option_names(method: str) -> set[str]:
    return {"method", *options_of(config_class(method))}


def takes_list(name: str) -> bool:
    declared = (options_of(config_class(method)).get(name) for method in shipped_methods())
    return any(each and each.spec.takes_list for each in declared)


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


def require_read(name: str, configs: Sequence[Config]) -> None:
    """Refuses an option that each of `configs` would ignore."""
    if configs and not any(config.reads(name) for config in configs):
        known = (options_of(type(config)).get(name) for config in configs)
        about = next((f" ({each.spec.about})" for each in known if each), "")
        raise Refusal(
            f"no selected trial reads {name}{about}, given its method and its other options. "
            "Leave it out."
        )


def make_config(values: Mapping[str, Value]) -> Config:
    options: dict[str, Any] = dict(values)
    method = show(options.pop("method"))
    check_option_names(options, [method])
    return config_class(method)(**options)


def build_learner(
    config: Config, part_count: int, class_names: tuple[str, ...] = ()
) -> "Learner[Any]":
    learner: Learner[Any] = learner_of(config.method)(config, part_count)
    if chooser := config.chooser:
        # Late, as it needs torch.
        from trainers.methods.on_patches import OnPatches

        learner = OnPatches(learner, learner_of(chooser.method)(chooser, part_count))
    learner.class_names = class_names
    learner.add_classes(len(class_names))
    return learner
