"""A whole-image teacher, which is a trial of its own and leaves nothing in its student."""

import random
from dataclasses import replace

import pytest
import torch

from tests.helpers import interrupted, tiny
from tests.trainers.methods.test_on_patches import CLASSIFIERS
from trainers.contract import CPU
from trainers.errors import Refusal
from trainers.methods.base import Episode
from trainers.models import read_model
from trainers.storage.identity import Evaluation, Trial, families
from trainers.storage.trial_folders import Storage
from trainers.training.loop import Loop
from trainers.training.teacher import TEMPERATURE, taught_losses
from trainers.training.trainer import Trainer

TAUGHT = {"patches": "centre_patches", "teacher": "yes"}


def trial(method, **options):
    return Trial(tiny(method, **options), "data")


def an_episode(loop):
    views = loop.loader.test_views(torch.arange(0, 800, 100).numpy())
    return Episode(views, lambda: views)


def test_the_loss_is_hintons_of_the_whole_images_answers(synthetic):
    loop = Loop.untrained(tiny(**TAUGHT), synthetic, CPU)
    student, teacher, episode = loop.learner, loop.updater.teacher, an_episode(loop)
    terms = taught_losses(student, teacher, episode)

    own, wanted = (
        (each.episode_logits(episode)[0] / TEMPERATURE).softmax(dim=-1)
        for each in (student, teacher)
    )
    gap = TEMPERATURE**2 * (wanted * (wanted / own).log()).sum(dim=-1).mean()
    assert not teacher.config.on_patches and gap > 0
    assert terms["teacher_loss"].item() == pytest.approx(gap.item(), rel=1e-2)
    assert terms["loss"] == student.losses(episode)["loss"] + terms["teacher_loss"]
    terms["loss"].backward()
    assert all(weight.grad is None for weight in teacher.parameters())


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_every_classifier_is_taught_in_its_first_stage_alone(method, synthetic):
    *earlier, last = tiny(method, **TAUGHT).every_stage
    (taught,) = (each for each in (*earlier, last) if each.teacher_stage())
    assert not taught.first_stage()
    assert Loop.untrained(taught, synthetic, CPU).advance()["teacher_loss"] > 0


def test_a_method_that_shows_no_logits_is_refused(synthetic):
    loop = Loop.untrained(tiny(**TAUGHT), synthetic, CPU)
    loop.learner.classifier.losses = lambda episode: {"loss": torch.zeros(())}
    with pytest.raises(Refusal, match="Leave teacher out"):
        loop.advance()


def test_the_teacher_and_the_agent_are_other_rows_trials():
    agent, teacher, *own = trial("meta_baseline", patches="fewxat", teacher="yes").chain
    assert agent.id == trial("fewxat").parent.id
    assert teacher.id == trial("meta_baseline").parent.id
    assert teacher.id == trial("simpleshot", teacher="yes").chain[0].id
    assert {each.id for each in own}.isdisjoint(trial("meta_baseline", patches="fewxat").chain_ids)


def test_it_changes_what_is_learnt_and_not_what_is_saved(synthetic, tmp_path):
    trainer = Trainer(synthetic, storage := Storage(tmp_path), CPU)
    taught = Evaluation(tiny(**TAUGHT), synthetic.fingerprint)
    alone = replace(taught, config=replace(taught.config, teacher="no"))
    assert len(trainer.evaluate(taught).stage_seconds) == 2
    trainer.evaluate(alone)
    ours, theirs = (read_model(storage.model(x.trial))["weights"] for x in (taught, alone))
    assert ours.keys() == theirs.keys()
    assert not all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_taught_trial_resumes_exactly(synthetic, tmp_path):
    config = tiny(**TAUGHT)
    taught = Trial(config, synthetic.fingerprint)
    whole, resumed = (Trainer(synthetic, Storage(tmp_path / x), CPU) for x in "ab")
    resumed.train(taught.teacher)
    interrupted(config, synthetic, tmp_path / "b", config.method)
    assert resumed.train(taught).resumed
    assert resumed.train(taught).history == whole.train(taught).history


@pytest.mark.parametrize("seed", range(5))
def test_trials_are_one_family_just_where_shared_stages_link_them(seed):
    every = [
        trial(method, patches=patches, teacher=teacher)
        for method in ("protonet", "simpleshot", "feat")
        for patches in ("none", "fewxat", "centre_patches")
        for teacher in ("no", "yes")
    ]
    trials = random.Random(seed).sample(every, 7)
    family = families(trials)
    for each in trials:
        linked = set(each.chain_ids)
        for other in trials * len(trials):
            linked |= other.chain_ids if linked & other.chain_ids else set()
        assert {key for key in family if family[key] == family[each.id]} == linked
