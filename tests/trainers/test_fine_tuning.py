"""Fine-tuning a pretrained encoder's own weights."""

import shutil
from dataclasses import replace

import pytest
import torch

import trainers
from tests.encoders import RESNET, VIT, write_blotches
from tests.helpers import interrupted, tiny
from tests.trials import TRAINED, VARIANTS, evaluate, resumes_only_on_its_own_weights
from trainers import contract
from trainers.backbones.trunks import trunks_in
from trainers.errors import Refusal
from trainers.methods import require_read
from trainers.models import load_model
from trainers.storage.identity import Trial
from trainers.training.budgets import load_budget
from trainers.training.loop import Update

pytestmark = pytest.mark.usefixtures("weights")


def on(name, method="protonet", **options):
    return tiny(method, backbone=f"timm:{name}", image_size=48, **options)


def changed(model, fetched):
    """The names of the trunk's tensors that are no longer as they were published."""
    (trunk,) = trunks_in(load_model(model))
    now = trunk.model.state_dict()
    return {k for k in now if now[k].shape == fetched[k].shape and not now[k].equal(fetched[k])}


@pytest.mark.parametrize(
    ("name", "blocks", "beginnings"),
    [
        (VIT, 2, ("blocks.4.", "blocks.5.", "norm.")),
        (RESNET, 1, ("layer4.",)),
        (RESNET, "all", ("",)),
    ],
)
def test_the_unfrozen_blocks_change_and_nothing_else(
    name, blocks, beginnings, weights, hub, synthetic, tmp_path
):
    record, _ = evaluate(on(name, adapter_width=0, unfrozen_blocks=blocks), synthetic, tmp_path)
    shutil.rmtree(hub)
    expected = {k for k in weights[name] if k.startswith(beginnings) and not k.startswith("fc.")}
    statistics = {k for k in expected if "running" in k or "tracked" in k}
    assert changed(tmp_path / record.trial_id / "model.pt", weights[name]) == expected - statistics


def test_the_encoder_has_its_own_rate_which_follows_the_schedule(tmp_path):
    config = on(VIT, "meta_baseline", unfrozen_blocks=1, unfrozen_lr=0.03, finetune_lr=0.2)
    loop = contract.new_loop(replace(config, optimizer="sgd", momentum=0), tmp_path)
    before = {name: x.clone() for name, x in loop.learner.named_parameters() if x.requires_grad}
    loop.update(Update(loop.draw_updates()[0].draws, config.stage_lr / 2))
    for name, old in before.items():
        weight = loop.learner.get_parameter(name)
        rate = 0.03 if ".model." in name else 0.2 if "encoder" in name else 2
        torch.testing.assert_close(weight, old - rate / 2 * weight.grad, rtol=1e-6, atol=1e-8)
    assert loop.learner.get_parameter("encoder.0.model.norm.weight").grad.abs().max() > 1e-4


QUICK = ("feat", "maml", "simpleshot")


@pytest.mark.parametrize(
    "method", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in TRAINED]
)
def test_every_method_that_trains_can_fine_tune(method, weights, synthetic, tmp_path):
    config = on(VIT, **VARIANTS[method], unfrozen_blocks=1, train_episodes=2, test_episodes=2)
    require_read("unfrozen_lr", [config])
    record, _ = evaluate(config, synthetic, tmp_path)
    found = changed(tmp_path / record.trial_id / "model.pt", weights[VIT])
    assert "blocks.5.mlp.fc2.weight" in found
    assert all(name.startswith(("blocks.5.", "norm.")) for name in found)


@pytest.mark.parametrize("method", ["simpleshot", pytest.param("incopon", marks=pytest.mark.slow)])
def test_a_later_stage_gets_the_tuned_encoder(method, synthetic, tmp_path):
    config = on(RESNET, method, unfrozen_blocks=1)
    evaluate(config, synthetic, tmp_path)
    stages = Trial(config.for_training(), synthetic.fingerprint).chain
    first, last = (trunks_in(load_model(tmp_path / x.id / "model.pt"))[0] for x in stages)
    assert first.digest == last.digest


@pytest.mark.parametrize(
    ("options", "stages", "episodes"),
    [
        ({"method": "feat"}, 2, 4),
        ({"method": "feat", "adapter_width": 0}, 1, 4),
        ({"method": "maml", "adapter_width": 0}, 1, 4),
        ({"method": "simpleshot", "adapter_width": 0}, 1, 0),
        ({"method": "protonet", "adapter_width": 0}, 1, 0),
        ({"method": "centre_patches", "adapter_width": 0}, 1, 0),
    ],
    ids=str,
)
def test_on_a_frozen_encoder_a_record_has_episodes_only_if_some_trained(
    options, stages, episodes, weights, synthetic, tmp_path
):
    record, training = evaluate(on(RESNET, **options), synthetic, tmp_path)
    assert (len(record.stage_seconds), record.row()["train_episodes"]) == (stages, episodes)
    assert ("loss" in training.history[-1]) == bool(episodes)
    assert changed(tmp_path / record.trial_id / "model.pt", weights[RESNET]) == set()


@pytest.mark.parametrize(
    "check",
    [
        x if "a_step" in x.__name__ else pytest.param(x, marks=pytest.mark.slow)
        for x in contract.CHECKS
    ],
)
def test_the_contract(check, tmp_path):
    check(on(RESNET, adapter_width=0, unfrozen_blocks=2), tmp_path)


def test_it_resumes_to_the_same_weights_and_only_on_the_same_frozen_ones(hub, synthetic, tmp_path):
    config = on(RESNET, train_episodes=8, adapter_width=0, unfrozen_blocks=1, unfrozen_lr=1e-3)
    content = torch.load(interrupted(config, synthetic, tmp_path / "cut", "protonet"))
    assert {name.split(".")[3] for name in content["weights"]} == {"layer4"}
    whole = resumes_only_on_its_own_weights(config, synthetic, hub, tmp_path)
    models = (load_model(tmp_path / x / whole.trial_id / "model.pt") for x in ("cut", "whole"))
    assert len({trunks_in(each)[0].digest for each in models}) == 1


def test_predict_never_takes_another_encoders_embeddings(synthetic, tmp_path, monkeypatch):
    examples = write_blotches(tmp_path / "examples", {"red": 2, "blue": 2})
    photos = write_blotches(tmp_path / "new", {"green": 2}, seed=1)

    def answers(**options):
        record, _ = evaluate(on(RESNET, adapter_width=0, **options), synthetic, tmp_path)
        model = tmp_path / record.trial_id / "model.pt"
        return [x.probability for x in trainers.Predictor(model, examples).predict(photos)]

    frozen, tuned = answers(), answers(unfrozen_blocks="all", unfrozen_lr=1e-2)
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "empty"))
    assert answers(unfrozen_blocks="all", unfrozen_lr=1e-2) == tuned != frozen


def test_ids_change_only_when_blocks_are_unfrozen():
    def trial(**options):
        return Trial(on(RESNET, **options), "data").id

    # As they were before the options existed.
    assert (trial(), trial(adapter_width=0)) == ("980f059595ab6bb9", "e745ec72c2e85374")
    assert trial(unfrozen_lr=1) == trial()
    tuned = [trial(unfrozen_blocks=n, unfrozen_lr=rate) for n in (1, "all") for rate in (1e-5, 1)]
    assert len({trial(), *tuned}) == 5


def test_what_would_be_ignored_or_cannot_be_is_refused():
    too_many = {"backbone": f"timm:{VIT}", "unfrozen_blocks": 7}
    attempts = {
        f"is 7, and timm:{VIT} has 6": lambda: load_budget("demo").resolve(too_many),
        "a whole number or all, not 'half'": lambda: on(VIT, unfrozen_blocks="half"),
        "at least 0": lambda: on(VIT, unfrozen_blocks=-1),
        "reads unfrozen_lr": lambda: require_read("unfrozen_lr", [on(VIT)]),
        "reads unfrozen_blocks": lambda: require_read(
            "unfrozen_blocks", [tiny(unfrozen_blocks=1), on(VIT, "whole_photo", unfrozen_blocks=1)]
        ),
        "own training classes": lambda: on(
            VIT, adapter_width=0, unfrozen_blocks=1, test_classes="all"
        ),
    }
    for message, attempt in attempts.items():
        with pytest.raises(Refusal, match=message):
            attempt()
