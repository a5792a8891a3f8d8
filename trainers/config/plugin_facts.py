"""What a plugin's code does with weights, found by building its learner.

Only a trial that runs a plugin is asked about, and a plugin has imported torch already.
"""

import io
import sys
from contextlib import redirect_stdout
from dataclasses import fields, replace
from typing import Any, NamedTuple

from trainers.common import registry
from trainers.errors import Refusal

# A fixed table or two, such as of positions or filters, is no pretrained network.
LEAST_LOADED_TENSORS = 3
# A learnt tensor has at least so many different values, unlike zeros or an identity.
LEAST_VALUES = 16
PARTS = 2


class PluginFacts(NamedTuple):
    loads_weights: bool = False
    has_weights_to_train: bool = True
    # Why it cannot train on its pretrained encoder.
    fault: Refusal | None = None


_known: dict[tuple[object, ...], PluginFacts] = {}


def _built(config: Any) -> Any:
    learner = registry.learner_of(config.method)(config, PARTS)
    learner.class_names = tuple(map(str, range(config.ways * config.takes_labelled_batches)))
    learner.add_classes(len(learner.class_names))
    return learner


def _loads_weights(learner: Any) -> bool:
    """Weights that another seed leaves as they are were not drawn at random."""
    other = _built(replace(learner.config, seed=learner.config.seed ^ 1)).state_dict()
    same = [
        weight
        for name, weight in learner.state_dict().items()
        if getattr(weight, "ndim", 0) > 1 and weight.is_floating_point()
        if name in other and weight.equal(other[name])
    ]
    return sum(len(each.unique()) >= LEAST_VALUES for each in same) >= LEAST_LOADED_TENSORS


def _find(config: Any) -> PluginFacts:
    try:
        learner = _built(config)
        learner.check_pretrained()
        trains = any(each.requires_grad for each in learner.parameters())
        return PluginFacts(not config.holds_trunk and _loads_weights(learner), trains)
    except Refusal as refusal:
        return PluginFacts(fault=refusal.with_traceback(None))
    except Exception as error:
        # The trial will fail too, and say where, unless a worker has a file that is missing here.
        return PluginFacts(loads_weights=isinstance(error, OSError))


def plugin_facts(config: Any, ignored: set[str]) -> PluginFacts:
    """`ignored` are options that bear on none of the facts."""
    import torch

    added = config.added
    options = (getattr(config, each.name) for each in fields(config) if each.name not in ignored)
    key = (type(config), *(each.classes for each in added), *options)
    if key not in _known:
        # The answer for a learner that asks while it is being built.
        _known[key] = PluginFacts()
        hook, sys.breakpointhook = sys.breakpointhook, lambda *given, **named: None
        try:
            with torch.random.fork_rng([]), redirect_stdout(io.StringIO()):
                facts = _find(config)
        finally:
            sys.breakpointhook = hook
            del _known[key]
        _known[key] = facts
    return _known[key]
