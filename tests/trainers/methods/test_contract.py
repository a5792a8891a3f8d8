"""What every method must do, on each backbone at 32 and 84 px."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import CPU, evaluate, tiny, write_mini_imagenet
from trainers import hardware
from trainers.backbones import BACKBONES
from trainers.data.datasets import open_dataset
from trainers.data.episodes import fixed_episodes
from trainers.data.loader import Loader
from trainers.data.synthetic import IMAGES_A_CLASS
from trainers.evaluation import accuracy, count_correct
from trainers.loop import Loop
from trainers.methods import build_learner, method_names
from trainers.models import weights_of

VARIANTS = {name: {"method": name} for name in method_names()} | {
    "comet-shared": {"method": "comet", "concept_backbone": "shared"},
    "comet-distinct": {"method": "comet", "concept_backbone": "distinct"},
    "literal-agent": {"method": "fewxat_agent", "agent": "paper", "num_steps": 3},
    "literal-reward": {"method": "fewxat_agent", "reward": "paper", "num_steps": 3},
    "twelve-views": {"method": "fewxat_agent", "contrastive_views": 12},
}
CASES = [(name, backbone, size) for name in VARIANTS for backbone in BACKBONES for size in (32, 84)]


@pytest.fixture(params=CASES, ids=lambda case: "-".join(map(str, case)))
def config(request):
    name, backbone, size = request.param
    return tiny(**VARIANTS[name], backbone=backbone, image_size=size)


@pytest.fixture
def loop(config, synthetic, tmp_path):
    torch.manual_seed(0)
    learner = build_learner(config, len(synthetic.part_names)).train()
    return Loop(learner, Loader(synthetic, config, CPU), tmp_path / "checkpoint.pt")


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def test_m1_the_same_numbers_alone_and_after_another_trial(config, synthetic, tmp_path):
    first, first_training = evaluate(config, synthetic, tmp_path / "first")
    _, other_training = evaluate(replace(config, seed=1), synthetic, tmp_path / "first")
    again, training_again = evaluate(config, synthetic, tmp_path / "again")
    assert (again.correct, training_again.history) == (first.correct, first_training.history)
    assert other_training.history != first_training.history


def test_m2_the_best_checkpoint_is_kept_when_validation_falls(loop):
    config = replace(loop.config, train_episodes=6, val_every=1)
    loop.config = config
    scores, snapshots = iter([40, 70, 60, 50, 45, 41]), []

    def validate():
        snapshots.append(weights_of(loop.learner))
        return next(scores)

    state = loop.run(validate, lambda point: None)
    assert (state.best_step, state.best_accuracy) == (2, 70)
    assert same(weights_of(loop.learner), snapshots[1])
    assert not same(snapshots[-1], snapshots[1])


def test_m3_a_step_changes_every_trainable_module_and_no_frozen_one(loop):
    learner = loop.learner
    before = copy.deepcopy(learner)
    loop.step()
    frozen = {id(each) for module in learner.frozen for each in module.modules()}
    for (name, module), old in zip(learner.named_modules(), before.modules(), strict=True):
        if id(module) in frozen:
            assert same(module.state_dict(), old.state_dict()), name
        elif own := dict(module.named_parameters(recurse=False)):
            assert not same(own, dict(old.named_parameters(recurse=False))), name


class Substituting:
    """A loader that shows `choose(images)` in place of the images asked for."""

    def __init__(self, loader, choose):
        self.device = loader.device
        self.test_views = lambda images: loader.test_views(choose(images))


def test_m4_perfect_and_constant_predictions_are_100_and_100_over_n(loop, synthetic):
    learner = loop.learner
    if hasattr(learner.config, "support_parts"):
        learner.config = replace(learner.config, support_parts="detected")
    episodes = fixed_episodes(synthetic, "novel", count=2, ways=4, images=3)
    one_image_a_class = Substituting(loop.loader, lambda n: n - n % IMAGES_A_CLASS)
    one_image = Substituting(loop.loader, np.zeros_like)
    assert accuracy(learner, one_image_a_class, episodes, shots=1) == 100
    assert accuracy(learner, one_image, episodes, shots=1) == 25


@torch.no_grad()
def test_m5_a_query_scores_the_same_beside_any_others(loop):
    learner, views = loop.learner.eval(), loop.loader.test_views
    support = learner.embed(views(np.array([0, 1, 30, 31]))).as_support.unflatten(0, (1, 2, 2))
    first, second = (
        learner.score(support, learner.embed(views(np.array(queries))).as_query[None])[0]
        for queries in ([2, 3, 32], [700, 90, 1500, 2])
    )
    assert learner.transductive or torch.allclose(first[0], second[-1], rtol=1e-3, atol=1e-7)
    assert not torch.allclose(first[0], first[2], rtol=1e-3, atol=1e-7)


def test_m5_evaluating_changes_no_state(loop, synthetic):
    loop.step()
    weights, random_state = weights_of(loop.learner), torch.get_rng_state()
    modes = [module.training for module in loop.learner.modules()]
    count_correct(loop.learner, loop.loader, fixed_episodes(synthetic, "novel", 2, 2, 4), shots=2)
    assert same(weights_of(loop.learner), weights)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [module.training for module in loop.learner.modules()] == modes


@pytest.mark.parametrize("device", ["cuda", "mps"])
@pytest.mark.parametrize("name", VARIANTS)
def test_it_trains_on_an_accelerator(name, device, synthetic, tmp_path):
    if not hardware.accelerators()[device]:
        pytest.skip(f"no {device} device")
    record, _ = evaluate(tiny(**VARIANTS[name]), synthetic, tmp_path, torch.device(device))
    assert (record.options["device"], len(record.correct)) == (device, 6)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_data_without_parts_trains(device, tmp_path):
    if not hardware.accelerators().get(device, 1):
        pytest.skip(f"no {device} device")
    write_mini_imagenet(tmp_path)
    config, catalog = (
        tiny("fewxat", dataset="mini_imagenet"),
        open_dataset("mini_imagenet", tmp_path),
    )
    assert len(evaluate(config, catalog, tmp_path / "trials", torch.device(device))[0].correct) == 6


def test_a_step_leaves_no_tensor_on_the_wrong_device(loop):
    """The meta device refuses CPU tensors much as a GPU does, and any read-back to the host."""
    meta = torch.device("meta")
    loop.loader.device = meta
    loop = Loop(loop.learner.to(meta), loop.loader, loop.checkpoint)
    loop.optimiser = torch.optim.SGD(loop.learner.parameters())
    assert loop.step()["loss"].device == meta
