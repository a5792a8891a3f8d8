"""The methods' variants, and a whole trial. It needs only what a bare GPU box has."""

import pytest

from tests.encoders import RESNET, publish
from trainers.common.registry import shipped_methods
from trainers.config import FrozenConfig
from trainers.contract import CPU
from trainers.data.views import prepared
from trainers.errors import Refusal
from trainers.methods import config_class
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.trainer import Trainer

TRAINED = [name for name in shipped_methods() if not issubclass(config_class(name), FrozenConfig)]
VARIANTS = {name: {"method": name} for name in TRAINED} | {
    "tim": {"method": "tim", "adapt_steps": 2},
    "comet-shared": {"method": "comet", "concept_backbone": "shared"},
    "comet-distinct": {"method": "comet", "concept_backbone": "distinct"},
    "joint-locator": {"method": "incopon", "locator": "joint"},
    "map-agent": {"method": "fewxat_agent", "agent": "map"},
    "dense-agent": {"method": "fewxat_agent", "agent": "dense"},
    "literal-agent": {"method": "fewxat_agent", "agent": "paper", "num_steps": 3},
    "literal-reward": {"method": "fewxat_agent", "reward": "paper", "num_steps": 3},
    "twelve-views": {"method": "fewxat_agent", "contrastive_views": 12},
    "first-order": {"method": "maml", "order": "first"},
    "small-context": {"method": "matchingnet", "context_size": 8},
}
# The others only score what an earlier stage has trained.
STEPPING = [name for name in VARIANTS if config_class(VARIANTS[name]["method"]).trains]


def evaluate(config, catalog, folder, device=CPU):
    """Trains and tests. Returns the evaluation's record and the last stage's."""
    trainer, evaluation = (
        Trainer(catalog, Storage(folder), device),
        Evaluation(config, catalog.fingerprint),
    )
    return trainer.evaluate(evaluation), trainer.train(evaluation.trial)


def resumes_only_on_its_own_weights(config, synthetic, hub, tmp_path):
    """Of a trial that was interrupted in `cut`. Returns the record of one that was not."""
    publish(hub, RESNET, seed=1)
    with pytest.raises(Refusal, match=f"other weights of {RESNET}"):
        evaluate(config, synthetic, tmp_path / "cut")
    publish(hub, RESNET, seed=0)
    resumed, whole = (evaluate(config, synthetic, tmp_path / x)[1] for x in ("cut", "whole"))
    assert (resumed.resumed, resumed.history) == (True, whole.history)
    return whole


def views_of(loader, split, rows):
    return prepared(loader.fetch(split, rows), split, loader.mirrored, loader.config)


def sampled(loader, split, rng):
    return views_of(loader, split, loader.draw(split, rng))
