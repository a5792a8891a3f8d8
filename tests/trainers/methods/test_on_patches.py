"""Any way of choosing patches, in front of any classifier."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.encoders import RESNET, VIT
from tests.helpers import ROOT, tiny, write_own
from trainers import contract, plugins
from trainers.common.registry import config_of, shipped_methods
from trainers.config.patches import patch_side
from trainers.data.benchmarks.synthetic import IMAGES_A_CLASS, Synthetic
from trainers.errors import Inapplicable, Refusal
from trainers.explain.regions import squares
from trainers.methods import require_read
from trainers.models import load_model, save_model
from trainers.predictor import Predictor
from trainers.scoring.accuracy import scoring
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.budgets import load_budget
from trainers.training.step_mode import why_not_declared
from trainers.training.trainer import Trainer

CHOOSERS = ["fewxat", "centre_patches", "random_patches"]
LOOK_FOR_THEMSELVES = {
    *(*CHOOSERS, "fewxat_agent", "comet", "incopon"),
    *("whole_photo", "sealed_patches", "matched_parts"),
}
CLASSIFIERS = [each for each in shipped_methods() if each not in LOOK_FOR_THEMSELVES]
CATALOG = Synthetic("synthetic")


def evaluation(method, **options):
    return Evaluation(tiny(method, **options), CATALOG.fingerprint)


def ids(method, **options):
    return [stage.id for stage in evaluation(method, **options).trial.chain]


def resolved(**options):
    return load_budget("demo").resolve(options)


def assert_decides_from_its_patches_alone(config, folder):
    loop = contract.new_loop(config, folder)
    if config.steps:
        loop.advance()
    learner, size = loop.learner, config.image_size
    images = np.arange(2)[:, None] * IMAGES_A_CLASS + np.arange(4)
    views = loop.loader.test_views(images.ravel())

    def logits(pixels):
        embedded = learner.embed(replace(views, images=pixels))
        support, queries = (each.unflatten(0, (1, 2, 4)) for each in embedded)
        return learner.score(support[:, :, :2], queries[:, :, 2:].flatten(1, 2))

    with scoring(learner):
        corners = learner.corners(views.images)
        inside = squares(corners, patch_side(size), size)[:, None]
        before, noise = logits(views.images), torch.randn_like(views.images)
        # The rest of the image may move the patches, and must do nothing else.
        learner.chooser.corners = lambda images: corners
        assert torch.equal(logits(torch.where(inside, views.images, noise)), before)
        assert not torch.equal(logits(torch.where(inside, noise, views.images)), before)


@pytest.mark.parametrize("patches", CHOOSERS)
@pytest.mark.parametrize("method", CLASSIFIERS)
def test_every_pair_decides_from_its_patches_alone(method, patches, tmp_path):
    assert_decides_from_its_patches_alone(tiny(method, patches=patches), tmp_path)


@pytest.mark.parametrize("check", contract.CHECKS)
@pytest.mark.parametrize(
    ("method", "patches"), [("meta_baseline", "fewxat"), ("simpleshot", "random_patches")]
)
def test_a_pair_keeps_the_contract(method, patches, check, tmp_path):
    check(tiny(method, patches=patches), tmp_path)


@pytest.mark.parametrize("patches", CHOOSERS)
def test_behind_protonet_it_is_the_method_of_that_name(patches, tmp_path):
    trainer = Trainer(CATALOG, Storage(tmp_path), contract.CPU)
    named, paired = evaluation(patches), evaluation("protonet", patches=patches)
    assert trainer.evaluate(paired).correct == trainer.evaluate(named).correct
    assert trainer.train(paired.trial).history == trainer.train(named.trial).history


def test_plain_classification_sees_only_the_patches(tmp_path):
    loop = contract.new_loop(tiny(task="classification", patches="centre_patches"), tmp_path)
    learner, views = loop.learner.eval(), loop.loader.test_views(np.arange(3))
    inside = squares(learner.corners(views.images), patch_side(32), 32)[:, None]
    kept, removed = (
        learner.classify(replace(views, images=views.images * x)) for x in (inside, ~inside)
    )
    assert torch.equal(kept, learner.classify(views)) and not torch.equal(kept, removed)


@pytest.mark.parametrize("name", [RESNET, VIT])
def test_a_pretrained_encoder_decides_from_its_patches_alone(name, weights, tmp_path):
    config = tiny("simpleshot", patches="centre_patches", backbone=f"timm:{name}", image_size=96)
    assert_decides_from_its_patches_alone(config, tmp_path)


def test_a_saved_pair_explains_new_photos_until_its_chooser_changes(tmp_path, monkeypatch):
    learner = contract.new_loop(tiny("feat", patches="fewxat"), tmp_path).learner
    save_model(model := tmp_path / "model.pt", learner, CATALOG.part_names)
    photos = write_own(tmp_path / "photos", ["a", "b"], 2, 0)
    answers = Predictor(model, photos).predict(photos / "a", explain=tmp_path / "why")
    assert len(answers) == len(list((tmp_path / "why").glob("*.png"))) == 2

    monkeypatch.setattr(config_of("fewxat"), "revision", 99)
    with pytest.raises(Refusal, match="of fewxat, and this code has revision 99"):
        load_model(model)


def test_a_tuned_control_keeps_its_setting_as_a_pair():
    cases = {"method": "centre_patches"}, {"patches": "centre_patches"}
    assert [load_budget("quick").resolve(each).logit_scale for each in cases] == [0.005, 0.005]


LEARNT_CORNERS = """
from dataclasses import dataclass

import torch

from trainers.config import Config
from trainers.methods.patches import PatchLearner


@dataclass(frozen=True, kw_only=True)
class DriftConfig(Config):
    method = "drift"
    revision = 1
    explains_by = "patches"


class Drift(PatchLearner):
    def __init__(self, config, part_count):
        super().__init__(config, part_count)
        self.register_buffer("steps", torch.tensor(0))

    def corners(self, images):
        self.steps += self.training
        return (self.steps + torch.tensor([[0, 0], [9, 0], [0, 9]])).expand(len(images), 3, 2)


METHODS = {DriftConfig: Drift}
"""


def test_a_plugin_may_be_either_half(tmp_path, own_plugins):
    (source := tmp_path / "drift.py").write_text(LEARNT_CORNERS)
    plugins.load(str(source))
    plugins.load(str(ROOT / "examples" / "plugin" / "cosine_prototypes"))
    for method, patches in ("cosine_prototypes", "fewxat"), ("feat", "drift"):
        assert_decides_from_its_patches_alone(config := tiny(method, patches=patches), tmp_path)
        assert "does not define" in why_not_declared(contract.new_loop(config, tmp_path).learner)

    scored, storage = evaluation("meta_baseline", patches="drift"), Storage(tmp_path)
    trainer = Trainer(CATALOG, storage, contract.CPU)
    trainer.evaluate(scored)
    # It stays where its own training left it.
    learnt = trainer.train(scored.trial.chain[0]).best_step
    assert load_model(storage.model(scored.trial)).chooser.steps == learnt > 0

    before = ids("meta_baseline", patches="drift")
    source.write_text(LEARNT_CORNERS.replace("[9, 0]", "[8, 0]"))
    plugins.load(str(source))
    assert not set(before) & set(ids("meta_baseline", patches="drift"))
    with pytest.raises(Refusal, match="plugin drift, whose code has since changed"):
        load_model(storage.model(scored.trial))


def test_one_agent_serves_every_classifier_and_reaches_its_last_stage(tmp_path):
    agent, _ = ids("fewxat")
    scored = evaluation("meta_baseline", patches="fewxat")
    stages = scored.trial.chain
    assert [x.config.method for x in stages] == ["fewxat_agent", "base_classifier", "meta_baseline"]
    assert stages[0].id == agent == ids("frn", patches="fewxat")[0]
    assert stages[1].id == ids("simpleshot", patches="fewxat")[1] != ids("simpleshot")[0]

    storage = Storage(tmp_path)
    record = Trainer(CATALOG, storage, contract.CPU).evaluate(scored)
    assert record.pictures
    learnt = load_model(storage.model(stages[0])).agent.state_dict()
    used = load_model(storage.model(stages[-1])).chooser.agent.state_dict()
    assert all(torch.equal(learnt[name], used[name]) for name in learnt)


def test_fixed_patches_share_one_pretraining_between_shots():
    one, five = (ids("meta_baseline", patches="centre_patches", shots=n) for n in (1, 5))
    assert one[0] == five[0] and one[1] != five[1]


def test_patch_options_reach_the_chooser_alone():
    own = "agent=dense,train_episodes=2, schedule=steps milestones=0.3,0.6"
    agent, pretraining, last = tiny("feat", patches="fewxat", patch_options=own).every_stage
    assert (agent.agent, agent.steps, agent.milestones, agent.shots) == ("dense", 2, "0.3,0.6", 2)
    assert (pretraining.steps, pretraining.shots, last.schedule) == (4, 1, "constant")


@pytest.mark.parametrize("classifier", ["protonet", "meta_baseline"])
def test_a_recipe_gives_a_pair_the_agent_that_it_gives_the_method(classifier):
    def agent(**options):
        return resolved(recipe="as-published", **options).every_stage[0]

    pair = {"method": classifier, "patches": "fewxat"}
    assert agent(**pair) == agent(method="fewxat")
    assert agent(**pair).agent == "paper"
    assert agent(**pair, patch_options="alpha=1") == agent(method="fewxat", alpha=1)


def test_only_patches_or_a_teacher_make_a_variant():
    def is_variant(**options):
        return (config := tiny("protonet", **options)).is_unpublished(config.values())

    assert is_variant(patches="fewxat") and is_variant(teacher="yes")
    assert not is_variant(patch_options="agent=dense")


def test_an_untrained_agents_width_is_in_the_id_on_a_pretrained_encoder():
    pair = {"backbone": f"timm:{RESNET}", "patches": "fewxat", "patch_options": "reward=none"}
    assert ids("protonet", width=8, **pair) != ids("protonet", width=16, **pair)


def test_an_id_follows_what_patch_options_mean_and_not_their_spelling():
    def of(patches, own):
        return ids("meta_baseline", patches=patches, patch_options=own)

    assert of("fewxat", "alpha=1 beta=0") == of("fewxat", "beta=0.0,alpha=1e0")
    assert of("fewxat", "alpha=1,") == of("fewxat", "alpha=1")
    assert of("fewxat", "alpha=2") == of("fewxat", None)
    assert of("centre_patches", "spread=1") == of("centre_patches", None)
    cases = [("fewxat", x) for x in (None, "alpha=1", "reward=none", "reward=none step_size=1")]
    cases += [("centre_patches", None), ("centre_patches", "spread=0.5"), ("random_patches", None)]
    every = [each for case in cases for each in of(*case)]
    assert len(set(every)) == len(every)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patches": "centre"}, "centre_patches"),
        ({"patches": "protonet"}, "Unknown patches"),
        ({"patch_options": "agnet=dense"}, "Did you mean 'agent'"),
        ({"patch_options": "dense"}, "Expected KEY=VALUE"),
        ({"patch_options": "alpha=1 alpha=2"}, "given twice"),
        ({"patch_options": "alpha=-1"}, "alpha must be at least 0"),
        ({"patch_options": "image_size=32"}, "Set it outside patch_options"),
        ({"patch_options": "test_shots=1"}, "Set it outside patch_options"),
        ({"patch_options": "retrain_ratio=2"}, "retrain_ratio has no bearing"),
        ({"patch_options": "agent=dense lr=0.1"}, "lr has no bearing"),
        ({"patch_options": "agent=dense alpha=1"}, "alpha has no bearing"),
        ({"patches": "centre_patches", "patch_options": "lr=0.1"}, "lr has no bearing"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(Refusal, match=message):
        resolved(**{"method": "meta_baseline", "patches": "fewxat"} | options)


def test_patch_options_without_patches_are_refused():
    with pytest.raises(Refusal, match="no selected trial reads patch_options"):
        require_read("patch_options", [resolved(patch_options="agent=dense")])


@pytest.mark.parametrize("method", sorted(LOOK_FOR_THEMSELVES))
def test_a_method_that_looks_for_itself_takes_no_patches_and_no_teacher(method):
    for name, value in ("patches", "centre_patches"), ("teacher", "yes"):
        with pytest.raises(Inapplicable, match=f"Leave {name} out"):
            config_of(method)(**{name: value})
