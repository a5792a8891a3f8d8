"""The methods learn what they claim to, on synthetic creatures whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.agreement import predictions
from tests.helpers import CPU, tiny
from trainers.config.patches import patch_side
from trainers.contract import new_loop
from trainers.data.benchmarks.synthetic import TELLING_PARTS
from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.methods.fewxat_agent import learner as agent_learner
from trainers.models import load_model
from trainers.scoring.accuracy import accuracy as episode_accuracy
from trainers.scoring.accuracy import count_correct
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.budgets import load_budget
from trainers.training.trainer import Trainer

BRIEFLY = {"train_episodes": 4, "val_episodes": 4, "test_episodes": 2, "image_size": 32}


@pytest.fixture(scope="module")
def trained(synthetic, tmp_path_factory):
    """A method at the demo budget: its test accuracy, its learner and a loader."""
    trainer = Trainer(synthetic, Storage(tmp_path_factory.mktemp("trials")), CPU)

    def get(method, **options):
        config = load_budget("demo").resolve({"method": method, "test_episodes": 100, **options})
        evaluation = Evaluation(config, synthetic.fingerprint)
        accuracy = trainer.evaluate(evaluation).accuracy
        learner = load_model(trainer.storage.model(evaluation.trial), config)
        return accuracy, learner, Loader(synthetic, config, CPU)

    return get


def novel_views(loader):
    return loader.test_views(np.concatenate([c.images for c in loader.catalog.split("novel")]))


@torch.no_grad()
def telling_parts_covered(learner, loader):
    views, size = novel_views(loader), learner.config.image_size
    offsets = size * views.parts[:, :, None] - learner.corners(views.images)[:, None]
    covered = ((offsets >= 0) & (offsets < patch_side(size))).all(dim=-1).any(dim=-1)
    telling = [loader.catalog.part_names.index(name) for name in TELLING_PARTS]
    return covered[:, telling][views.visible[:, telling]].float().mean().item()


@pytest.mark.parametrize(
    ("seeds", "steps"), [(1, 120), pytest.param(3, 300, marks=pytest.mark.slow)]
)
def test_fewxat_looks_at_the_telling_parts_and_beats_both_controls(trained, seeds, steps):
    length = {"train_episodes": steps, "val_every": steps // 3, "val_episodes": steps // 3}
    agents = [trained("fewxat", seed=seed, **length) for seed in range(seeds)]
    covered = np.mean([telling_parts_covered(*agent[1:]) for agent in agents])
    for control in ("random_patches", "centre_patches"):
        accuracy, learner, loader = trained(control, **length)
        assert covered > telling_parts_covered(learner, loader) + 0.15, control
        assert min(agent[0] for agent in agents) > accuracy + 10, control


def test_protonet_predicts_what_easyfsl_does_from_the_same_embeddings(trained):
    accuracy, learner, loader = trained("protonet", train_episodes=40)
    ours, theirs = predictions(learner, loader)
    # Distances that tie to rounding may fall either way.
    assert (ours != theirs).sum() <= 2
    assert 100 * (theirs == torch.arange(80) // 16).double().mean() == pytest.approx(
        accuracy, abs=0.01
    )


def test_the_second_stages_keep_the_first_stages_weights(trained):
    for first, second, module in (
        ("fewxat_agent", "fewxat", "agent"),
        ("comet", "incopon", "encoder"),
    ):
        before, after = (
            trained(m, **BRIEFLY)[1].get_submodule(module).state_dict() for m in (first, second)
        )
        assert all(torch.equal(before[name], after[name]) for name in before)


def test_incopon_finds_parts_far_above_chance(trained):
    accuracy, learner, loader = trained("incopon")
    views = novel_views(loader)
    maps, logits = learner.detect(views.images)
    side, cells = maps[0].shape[1], logits.argmax(dim=-1)
    guesses = (torch.stack([cells % side, cells // side], dim=-1) + 0.5) / side

    def found(guesses):
        return ((guesses - views.parts).norm(dim=-1) < 0.15)[views.visible].float().mean()

    # Chance is the same guesses on other images, which keeps whatever position alone gives away.
    assert found(guesses) > 2 * found(guesses.roll(1, dims=0))
    assert found(guesses) > 0.35
    assert accuracy > 55


def scores_before_and_after_scrambling(learner, loader, scramble_support=False):
    """Episodes whose support is always a class's first five images, and never a query."""
    rng = np.random.default_rng(0)
    classes = np.array([each.images for each in loader.catalog.split("novel")])
    episodes = np.stack([rng.permutation(classes)[:5] for _ in range(40)])
    before = count_correct(learner, loader, episodes, shots=5)
    parts = np.array(loader.data.parts)
    scrambled = classes[:, 0 if scramble_support else 5 :].ravel()
    parts[scrambled] = rng.uniform(-0.1, 1.1, parts[scrambled].shape)
    loader.data = replace(loader.data, parts=parts)
    return before, count_correct(learner, loader, episodes, shots=5)


@pytest.mark.parametrize("weighting", ["probability", "equal", "inverse"])
def test_incopon_never_reads_a_querys_annotations(trained, weighting):
    before, after = scores_before_and_after_scrambling(*trained("incopon", weighting=weighting)[1:])
    assert after == before


def test_the_same_scrambling_ruins_comet(trained):
    before, after = scores_before_and_after_scrambling(*trained("comet")[1:])
    assert sum(after) < 0.8 * sum(before)


@pytest.mark.parametrize(("source", "reads_them"), [("annotated", True), ("detected", False)])
def test_support_annotations_are_read_only_when_asked_for(trained, source, reads_them):
    _, learner, loader = trained("incopon", support_parts=source)
    before, after = scores_before_and_after_scrambling(learner, loader, scramble_support=True)
    assert (after != before) == reads_them


def test_the_joint_locator_finds_the_parts_knows_when_they_are_hidden_and_nears_comet(trained):
    accuracy, learner, loader = trained("incopon", locator="joint")
    views = novel_views(loader)
    misses = (learner.locate(views).as_query - views.parts).norm(dim=-1)
    assert (misses < 0.15)[views.visible].float().mean() > 0.9
    shows = learner.embed(views).as_query[..., -1].sigmoid()
    visible, hidden = shows[views.visible], shows[~views.visible]
    assert (visible > 0.5).float().mean() > 0.9
    # At this budget it ranks hidden parts lower, but still gives them about even odds.
    assert (visible[:, None] > hidden).float().mean() > 0.95
    assert visible.mean() - hidden.mean() > 0.25
    assert accuracy > trained("comet")[0] - 3


def test_the_joint_locator_reads_no_annotation_of_any_test_image(trained):
    _, learner, loader = trained("incopon", locator="joint", support_parts="annotated", **BRIEFLY)
    before, after = scores_before_and_after_scrambling(learner, loader, scramble_support=True)
    assert after == before


SMALL = {"image_size": 32, "ways": 5, "min_crop": 1, "jitter": 0, "test_episodes": 40, "queries": 3}


def shuffle_images_of(learner):
    losses = learner.losses
    learner.losses = lambda episode: losses(replace(episode, views=shuffled(episode.views)))


def accuracy_after(method, steps, folder, cut=False, **options):
    """With `cut`, the loss still flows, but no longer depends on the right answers."""
    loop = new_loop(tiny(method, **SMALL, train_episodes=steps, **options), folder)
    if cut:
        shuffle_images_of(loop.learner)
    while loop.state.step < steps:
        loop.advance()
    episodes = episodes_of(loop.loader.catalog, "novel", loop.config)
    return episode_accuracy(loop.learner, loop.loader, episodes, loop.config.shots)


def shuffled(views):
    return replace(views, images=views.images[torch.randperm(len(views.images))])


# From random weights, so that the method's own loss has to do all the teaching.
UNPRETRAINED = {"pretrain_ratio": 0, "finetune_ratio": 1, "finetune_lr": 5e-3}
BASELINES = {
    "protonet": (100, {}),
    "base_classifier": (150, {"batch_size": 25}),
    **dict.fromkeys(("meta_baseline", "frn", "deepbdc"), (100, UNPRETRAINED)),
    "feat": (250, UNPRETRAINED | {"finetune_lr": 2e-3, "sharpness": 0.05}),
    "baselinepp": (150, {"cosine_scale": 10}),
    "matchingnet": (100, {"cosine_scale": 10}),
    "metaoptnet": (100, {}),
    "relationnet": (300, {}),
    "maml": (200, {"order": "first", "meta_batch": 1, "inner_steps": 2, "inner_lr": 0.1}),
}
LEARNT = 45


@pytest.mark.parametrize(
    "method",
    [pytest.param(x, marks=() if BASELINES[x][0] < 200 else pytest.mark.slow) for x in BASELINES],
)
def test_a_baseline_learns_from_its_labels(method, tmp_path):
    steps, options = BASELINES[method]
    assert accuracy_after(method, steps, tmp_path, lr=5e-3, **options) > LEARNT


@pytest.mark.parametrize(
    "method",
    [pytest.param(x, marks=() if x == "protonet" else pytest.mark.slow) for x in BASELINES],
)
def test_with_its_signal_cut_a_baseline_is_far_from_passing_that_test(method, tmp_path):
    steps, options = BASELINES[method]
    taught, misled = (
        accuracy_after(method, steps, tmp_path, cut, lr=5e-3, **options) for cut in (False, True)
    )
    assert misled < LEARNT - 8
    assert taught > misled + 20


@pytest.mark.parametrize(
    ("name", "steps"), [("resnet12", 100), pytest.param("wrn28_10", 500, marks=pytest.mark.slow)]
)
def test_a_deep_backbone_learns_with_sgd(name, steps, tmp_path):
    recipe = {"optimizer": "sgd", "lr": 0.05, "weight_decay": 5e-4, "schedule": "cosine"}
    assert accuracy_after("protonet", steps, tmp_path, backbone=name, **recipe) > LEARNT


def test_the_reward_teaches_an_agent_that_has_no_prior(tmp_path, monkeypatch):
    def covered():
        config = load_budget("demo").resolve({"method": "fewxat_agent", "agent": "map", "beta": 0})
        loop = new_loop(config, tmp_path)
        for _ in range(150):
            loop.advance()
        return telling_parts_covered(loop.learner.eval(), loop.loader)

    taught, rewards = covered(), agent_learner.image_rewards
    monkeypatch.setattr(agent_learner, "image_rewards", lambda *x: torch.rand_like(rewards(*x)))
    assert taught > covered() + 0.15


def test_labels_teach_the_dense_agent_where_to_look(tmp_path):
    def covered(cut):
        agent = {"method": "fewxat", "agent": "dense", "image_size": 32, "train_episodes": 200}
        loop = new_loop(load_budget("demo").resolve(agent).first_stage(), tmp_path)
        if cut:
            shuffle_images_of(loop.learner)
        while loop.state.step < loop.config.steps:
            loop.advance()
        return telling_parts_covered(loop.learner.eval(), loop.loader)

    assert covered(cut=False) > covered(cut=True) + 0.15


def test_an_untrained_agent_has_no_first_stage_and_the_dense_one_no_joint_options():
    def trial(**options):
        return Evaluation(tiny("fewxat", agent="dense", **options), "data").trial

    assert trial(reward="none").parent is None
    assert trial(alpha=5, beta=0).id == trial().id != trial(agent_lr=0.1).id
    assert not trial().config.takes_labelled_batches
