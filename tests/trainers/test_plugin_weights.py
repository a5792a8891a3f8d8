"""A plugin on a pretrained encoder, and one that brings pretrained weights of its own."""

import shutil
from dataclasses import replace

import pytest
import torch

from tests.encoders import RESNET
from tests.helpers import ROOT, tiny, train, write_mini_imagenet
from tests.trials import evaluate
from trainers import contract, plugins
from trainers.backbones.trunks import trunks_in
from trainers.data.datasets import check_fit, open_dataset
from trainers.errors import Refusal
from trainers.models import load_model
from trainers.scoring.embedding import Embedder
from trainers.storage.identity import Trial
from trainers.training.budgets import load_budget

TIMM = f"timm:{RESNET}"


@pytest.fixture(autouse=True)
def plugin(weights, own_plugins):
    plugins.load("pretrained_plugin", ROOT / "tests")


def saved(folder, record):
    return load_model(folder / record.trial_id / "model.pt")


@pytest.mark.parametrize(("learns", "episodes"), [(True, 4), (False, 0)])
def test_its_own_weights_train_on_the_bare_encoder(learns, episodes, synthetic, tmp_path):
    config = tiny("metric", backbone=TIMM, adapter_width=0, learns_metric=learns)
    record, training = evaluate(config, synthetic, tmp_path)
    assert training.history[-1]["step"] == record.row()["train_episodes"] == episodes
    contract.a_step_changes_every_trainable_module(config, tmp_path)


def test_a_result_stored_when_those_weights_did_not_train_is_not_reused(monkeypatch):
    configs = [
        tiny("metric", backbone=TIMM, adapter_width=0, learns_metric=x) for x in (True, False)
    ]
    now = [Trial(each, "data").id for each in configs]
    monkeypatch.setattr(type(configs[0]), "steps", 0)
    before = [Trial(each, "data").id for each in configs]
    assert now[0] != before[0] and now[1] == before[1]


@pytest.mark.parametrize(
    ("options", "cached"),
    [
        ({"method": "metric", "meddles": "caches"}, True),
        ({"method": "metric", "meddles": "caches", "unfrozen_blocks": 1}, False),
        ({"method": "projected"}, False),
    ],
)
def test_embeddings_that_training_changes_are_never_cached(options, cached, tmp_path):
    loop = contract.new_loop(tiny(backbone=TIMM, adapter_width=0, **options), tmp_path)
    assert bool(Embedder(loop.learner).key) == cached


def test_requires_grad_is_refused_before_training_unless_the_options_agree(tmp_path):
    given = {"method": "metric", "backbone": TIMM, "meddles": "thaws"}
    for blocks in (0, 1):
        with pytest.raises(Refusal, match=r"metric: .*requires_grad_.*unfrozen_blocks=all"):
            load_budget("demo").resolve(given | {"unfrozen_blocks": blocks})
    load_budget("demo").resolve(given | {"unfrozen_blocks": "all"})
    with pytest.raises(Refusal, match="keeps its encoder frozen"):
        load_budget("demo").resolve(given | {"meddles": "freezes", "unfrozen_blocks": 1})
    with pytest.raises(Refusal, match="requires_grad_"):
        contract.new_loop(tiny(**given | {"meddles": "thaws late"}), tmp_path).advance()
    words = [f"{key}={value}" for key, value in given.items()]
    said = train(tmp_path, *words, "--plugin", ROOT / "tests" / "pretrained_plugin", status=2)
    assert "unfrozen_blocks=all" in said.stderr and not (tmp_path / "trials").exists()


@pytest.mark.parametrize(
    ("options", "pretrained"),
    [
        ({"backbone": "declared"}, True),
        ({"backbone": "silent"}, True),
        ({"backbone": "silent", "method": "simpleshot"}, True),
        ({"method": "metric", "meddles": "borrows"}, True),
        ({"method": "metric"}, False),
        ({"backbone": "plain"}, False),
        ({"backbone": "fixedseed"}, False),
    ],
    ids=str,
)
def test_loaded_weights_never_pass_as_trained_from_scratch(options, pretrained, tmp_path):
    config, random_state = tiny(**options), torch.get_rng_state()
    assert config.pretrained == pretrained
    assert torch.get_rng_state().equal(random_state)
    write_mini_imagenet(tmp_path)
    catalog = open_dataset("mini_imagenet", tmp_path)
    if pretrained:
        with pytest.raises(Refusal, match="test classes are in ImageNet"):
            check_fit(catalog, config)
    else:
        check_fit(catalog, config)


def test_weights_that_only_the_workers_have_count_too(hub):
    shutil.rmtree(hub)
    assert tiny(backbone="silent").pretrained


@pytest.mark.parametrize(
    ("backbone", "blocks", "layers"),
    [("declared", 0, 0), ("declared", 1, 1), ("silent", 0, 6)],
)
def test_a_declared_trunk_is_frozen_as_timms_is_and_a_silent_one_trains_as_built(
    backbone, blocks, layers, weights, synthetic, tmp_path
):
    config = tiny(backbone=backbone, unfrozen_blocks=blocks)
    record, _ = evaluate(config, synthetic, tmp_path)
    trunk = saved(tmp_path, record).encoder[0]
    now = getattr(trunk, "model", trunk).state_dict()
    changed = {k.partition(".")[0] for k in now if not now[k].equal(weights[RESNET][k])}
    assert (len(changed), record.row()["train_episodes"]) == (layers, 4 if layers else 0)


def test_the_blocks_of_a_trunk_that_is_not_timms_are_its_children(tmp_path):
    config = tiny(backbone="layered", unfrozen_blocks=1)
    (trunk,) = trunks_in(contract.new_loop(config, tmp_path).learner)
    assert {name.partition(".")[0] for name in trunk.unfrozen} == {str(len(trunk.model) - 1)}
    with pytest.raises(Refusal, match="is 4, and layered has 3"):
        replace(config, unfrozen_blocks=4).check_plugins()


def test_a_method_with_nothing_to_train_is_refused():
    with pytest.raises(Refusal, match="no weight to train on the frozen declared"):
        tiny("fewxat", backbone="declared").check_plugins()
