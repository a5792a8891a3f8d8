"""Results are reused by id, so the same id must always mean the same numbers."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from torch.nn import functional as F

from tests.encoders import VIT
from tests.helpers import CPU, tiny
from tests.trials import TRAINED, VARIANTS
from trainers.common.registry import shipped_methods
from trainers.data.benchmarks.synthetic import IMAGES_A_CLASS
from trainers.data.loader import Loader
from trainers.errors import Refusal
from trainers.methods import config_class
from trainers.models import load_model
from trainers.options import options_of
from trainers.scoring.accuracy import scoring
from trainers.storage.identity import SHARED_REVISION, Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("weights")
PINS = Path(__file__).with_name("pinned.jsonl")
PINNED = {pin["case"]: pin for pin in map(json.loads, PINS.read_text().splitlines())}
PRETRAINED = {"backbone": f"timm:{VIT}", "image_size": 64, "view": "whole"}
FROZEN = {name: {"method": name, **PRETRAINED} for name in shipped_methods() if name not in TRAINED}
RECIPE = {"optimizer": "nesterov", "schedule": "cosine", "weight_decay": 0.01}
OTHER_BACKBONES = set(get_args(options_of(config_class("protonet"))["backbone"].kind)) - {"conv4"}
CASES = {
    **VARIANTS,
    **FROZEN,
    **{name: {"method": "protonet", "backbone": name} for name in OTHER_BACKBONES},
    "adapter": {"method": "protonet", **PRETRAINED},
    "folded-first-block": {"method": "protonet", "width": 32},
    "adam": {"method": "protonet", "optimizer": "adam", "lr": 3e-4},
    "recipe": {"method": "protonet", **RECIPE, "meta_batch": 2, "label_smoothing": 0.1},
    "classification": {"method": "protonet", "task": "classification", "epochs": 1, "lr": 1e-4},
}
# One validation, so that rounding cannot change which weights are kept.
BRIEF = {"train_episodes": 4, "val_every": 4, "val_episodes": 1, "test_episodes": 2}
# Adam would turn the least rounding in a gradient into a whole step.
BRIEF |= {"optimizer": "sgd", "lr": 1e-3}
# Other processors and builds of PyTorch round differently.
TOLERANCES = {"losses": 1e-3, "margins": 1e-2}


def config_of(case, **changes):
    return tiny(**BRIEF | CASES[case] | changes)


def numbers(config, catalog, folder):
    """Each stage's losses, and how far apart the trained model scores two classes."""
    trainer = Trainer(catalog, Storage(folder), CPU)
    trial = Evaluation(config, catalog.fingerprint).trial
    curves = [trainer.train(stage).history for stage in trial.chain]
    learner = load_model(trainer.storage.model(trial), config)
    images = np.arange(2)[:, None] * IMAGES_A_CLASS + np.arange(4)
    views = Loader(catalog, config, CPU).test_views(images.ravel())
    with scoring(learner):
        support, queries = (each.unflatten(0, (1, *images.shape)) for each in learner.embed(views))
        logits = learner.score(support[:, :, :2], queries[:, :, 2:].flatten(1, 2))[0]
        logits = learner.classify(views) if config.classifies else logits
    return {
        "losses": [point["loss"] for curve in curves for point in curve if "loss" in point],
        "margins": (logits[:, 0] - logits[:, 1]).tolist(),
    }


def matches(found, pin):
    return all(
        found[key] == pytest.approx(pin[key], abs=TOLERANCES[key] * np.abs([0, *pin[key]]).max())
        for key in found
    )


@pytest.mark.parametrize("case", sorted(CASES))
def test_the_first_losses_are_those_of_this_revision(case, synthetic, tmp_path):
    config, pin = config_of(case), PINNED.get(case, {})
    revisions = [SHARED_REVISION, *(stage.revision for stage in config.every_stage)]
    found = numbers(config, synthetic, tmp_path)
    rounded = {key: [float(f"{each:.5g}") for each in found[key]] for key in found}
    line = json.dumps({"case": case, "revisions": revisions, **rounded})
    assert pin.get("revisions") == revisions, f"Put this line in {PINS.name}:\n{line}"
    assert matches(found, pin), f"The results have changed. Raise the revision.\n{pin}\n{line}"


def test_a_planted_change_to_a_loss_is_caught(synthetic, tmp_path, monkeypatch):
    true_loss = F.cross_entropy
    monkeypatch.setattr(F, "cross_entropy", lambda *x, **kw: 1.01 * true_loss(*x, **kw))
    assert not matches(numbers(config_of("protonet"), synthetic, tmp_path), PINNED["protonet"])


def other_values(declared, value):
    if choices := [each for each in get_args(declared.kind) if isinstance(each, str)]:
        return [each for each in reversed(choices) if each not in (value, "auto")]
    if declared.name == "patches":
        return ["centre_patches"]
    if declared.spec.takes_list:
        return ["0.3"]
    whole = int in (declared.kind, *get_args(declared.kind))
    return [(value or 2) + 1 if whole else (value or 1) / 2]


@pytest.mark.parametrize("case", sorted({*VARIANTS, *FROZEN, "adapter", "classification"}))
def test_options_that_keep_the_id_keep_the_numbers(case, synthetic, tmp_path):
    def id_with(changes):
        try:
            return Evaluation(config_of(case, **changes), synthetic.fingerprint).id
        except Refusal:
            return None

    config, ignored = config_of(case), {}
    usual = id_with({})
    for name, declared in options_of(type(config)).items():
        # These name files and hardware.
        if name not in ("dataset", "test_dataset", "init", "recipe", "device"):
            for value in other_values(declared, getattr(config, name)):
                if id_with(ignored | {name: value}) == usual:
                    ignored[name] = value
                    break
    assert len(ignored) > 5
    found = numbers(config_of(case, **ignored), synthetic, tmp_path)
    assert matches(found, PINNED[case]), f"one of these is read after all: {ignored}"
