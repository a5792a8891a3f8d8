"""Losses and scores against cases small enough to work out on paper."""

from math import e, exp, log

import numpy as np
import pytest
import torch
from pytest import approx

from tests.helpers import CPU, tiny
from tests.trials import sampled
from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.methods import build_learner
from trainers.methods.base import Episode
from trainers.methods.comet.concepts import annotated_embeddings
from trainers.methods.fewxat_agent.contrastive import supcon_loss
from trainers.methods.fewxat_agent.learner import image_rewards, reinforce_loss, rollout_advantages
from trainers.methods.incopon.learner import detector_loss
from trainers.methods.incopon.weighted import concept_weights
from trainers.methods.prototypes import prototype_logits, prototype_losses


def test_prototype_loss():
    # Prototypes at 1 and 4. The queries, at 2 and 1, are (1, 4) and (0, 9) away, squared.
    features = torch.tensor([0.0, 2, 2, 3, 5, 1]).view(1, 6, 1)
    terms = prototype_losses(features, tiny(logit_scale=1))
    assert terms["loss"].item() == approx((log(1 + exp(-3)) + log(1 + exp(9))) / 2)
    assert terms["train_accuracy"] == 50


def test_the_automatic_scale_is_one_over_the_root_of_the_size():
    assert prototype_logits(torch.zeros(1, 1, 1, 16), torch.ones(1, 1, 16), tiny()).item() == -4


def test_supcon_loss():
    # Each anchor has one positive at cosine 1 and two negatives at 0.
    points = torch.tensor([[2.0, 0], [5, 0], [0, 1], [0, 3]])
    loss = supcon_loss(points, torch.tensor([0, 0, 1, 1]), temperature=0.5)
    assert loss.item() == approx(-log(e**2 / (e**2 + 2)))


def test_supcon_averages_over_positives_outside_the_logarithm():
    # Two anchors see positives at cosines 1 and 0, and the third sees 0 and 0.
    loss = supcon_loss(torch.tensor([[1.0, 0], [1, 0], [0, 1]]), torch.zeros(3), temperature=1)
    assert loss.item() == approx((2 * (log(e + 1) - 0.5) + log(2)) / 3)


def test_reinforce_loss_and_its_sign():
    log_probs = torch.tensor([[[-1.0, -2]], [[-3, -6]]], requires_grad=True)
    advantages = rollout_advantages(torch.tensor([[0.9], [0.3]]))
    assert advantages.flatten().tolist() == approx([1, -1], abs=1e-4)
    loss = reinforce_loss(log_probs, advantages[..., None])
    assert loss.item() == approx(-(-1 - 2 + 3 + 6) / 4, abs=1e-4)
    loss.backward()
    # Descending makes the better rollout likelier.
    assert log_probs.grad.flatten().tolist() == approx([-0.25, -0.25, 0.25, 0.25], abs=1e-4)


def test_an_images_reward_leaves_it_out_of_its_own_prototype():
    # The first image's class mate is at 1, and the other class at 3.
    features = torch.tensor([[0.0, 1, 2, 4], [3, 1, 2, 4]])[..., None]
    rewards = image_rewards(features, tiny(logit_scale=1))
    assert rewards[:, 0].tolist() == approx([1 / (1 + exp(1 - 9)), 1 / (1 + exp(4 - 0))])


@pytest.mark.parametrize("beta", [0, 0.5])
def test_fewxats_total_is_the_weighted_sum(synthetic, beta):
    config = tiny("fewxat_agent", alpha=3, beta=beta, gamma=0.25, entropy=0.125)
    views = sampled(Loader(synthetic, config, CPU), "base", np.random.default_rng(0))
    # The default reward must not touch validation classes, so there is nothing to call.
    terms = build_learner(config, 0).losses(Episode(views, held_out=None))
    terms = {name: value.item() for name, value in terms.items()}
    assert ("contrastive_loss" in terms) == bool(beta)
    assert terms["loss"] == approx(
        3 * terms["policy_loss"]
        + beta * terms.get("contrastive_loss", 0)
        + 0.25 * terms["prototype_loss"]
        - 0.125 * terms["policy_entropy"],
        abs=1e-5,
    )


def test_the_contrastive_loss_reaches_the_classifiers_encoder(synthetic):
    config = tiny("fewxat_agent")
    learner = build_learner(config, 0)
    views = sampled(Loader(synthetic, config, CPU), "base", np.random.default_rng(0))
    learner.losses(Episode(views, held_out=None))["contrastive_loss"].backward()
    assert next(learner.encoder.parameters()).grad.abs().sum() > 0


def test_detector_loss_weighs_the_one_positive_as_the_three_negatives():
    # Probabilities of 3/4 in the part's cell and 1/2 elsewhere.
    logits, cells = torch.tensor([[[0, log(3), 0, 0]]]), torch.tensor([[1]])
    visible = detector_loss(logits, cells, torch.tensor([[True]]))
    hidden = detector_loss(logits, cells, torch.tensor([[False]]))
    assert visible.item() == approx((3 * log(4 / 3) + 3 * log(2)) / 4)
    assert hidden.item() == approx((log(4) + 3 * log(2)) / 4)


@pytest.mark.parametrize(
    ("weighting", "weights"),
    [("probability", [0.8, 0.2]), ("equal", [0.5, 0.5]), ("inverse", [0.2, 0.8])],
)
def test_incopon_scores_by_equation_4(weighting, weights):
    learner = build_learner(tiny("incopon", weighting=weighting, logit_scale=0.5), part_count=2)
    support = torch.tensor([[1.0, 3], [2, 0]]).view(1, 2, 1, 2, 1)
    # Both parts at 0, found with probabilities 0.8 and 0.2.
    query = torch.tensor([[0, log(4)], [0, -log(4)]]).view(1, 1, 2, 2)
    expected = [-np.dot(weights, [1, 9]), -np.dot(weights, [4, 0])]
    assert learner.score(support, query).flatten().tolist() == approx(expected)


def test_weights_stay_finite_when_a_detector_is_certain():
    assert concept_weights(torch.tensor([-500.0, 500]), "inverse").tolist() == [1, 0]


def test_a_concept_is_its_cell_or_the_average_when_hidden():
    grid = torch.tensor([[1.0, 2], [3, 10]]).view(1, 2, 2, 1)
    parts = torch.tensor([[[0.9, 0.1], [1.0, 1.0], [0, 0]]])
    views = Views(None, parts, torch.tensor([[True, True, False]]))
    assert annotated_embeddings([grid] * 3, views).flatten().tolist() == [2, 10, 4]


@pytest.mark.parametrize(
    ("kind", "trunks", "heads"), [("shared", 1, 1), ("multi-head", 1, 4), ("distinct", 4, 4)]
)
def test_concept_backbones_share_what_they_say(kind, trunks, heads):
    encoder = build_learner(tiny("comet", concept_backbone=kind, image_size=84), 3).encoder
    assert (len(encoder.trunks), len(encoder.heads)) == (trunks, heads)
    assert [each.shape for each in encoder(torch.rand(2, 3, 84, 84))] == [(2, 10, 10, 8)] * 4


def test_a_pooled_concept_is_the_peak_of_four_cells():
    plain, pooled = (
        build_learner(tiny("incopon", pool_concepts=pools, image_size=84), 3).eval()
        for pools in ("no", "yes")
    )
    pooled.load_state_dict(plain.state_dict())
    images = torch.rand(2, 3, 84, 84)
    (fine, _), (coarse, logits) = plain.detect(images), pooled.detect(images)

    assert torch.equal(coarse[1], fine[1].reshape(2, 5, 2, 5, 2, 8).amax(dim=(2, 4)))
    assert logits.shape == (2, 3, 25)


def test_the_detectors_encoder_pools_as_they_do_and_the_joint_locator_never():
    assert tiny("incopon", pool_concepts="yes").first_stage().pool_concepts == "yes"
    joint = tiny("incopon", locator="joint", pool_concepts="yes")
    assert joint == tiny("incopon", locator="joint")
    assert not joint.reads("pool_concepts")
