"""The joint locator's maths, and its place among InCoPoN's options."""

from math import log

import pytest
import torch
from pytest import approx

from tests.helpers import tiny
from trainers.contract import new_loop
from trainers.data.views import Views
from trainers.methods.incopon.joint import Sightings, likeliest_places, locator_loss, true_cells
from trainers.storage.identity import Evaluation


@pytest.mark.parametrize("side", [2, 7, 10])
def test_a_place_is_read_back_from_its_own_target(side):
    parts = torch.rand(50, 3, 2, generator=torch.Generator().manual_seed(side))
    target = true_cells(parts, side)
    torch.testing.assert_close(target.sum(dim=(2, 3)), torch.ones(50, 3))
    within = parts.clamp(0.5 / side, 1 - 0.5 / side)
    torch.testing.assert_close(likeliest_places(target.log()), within)


def test_of_two_peaks_the_place_is_the_higher():
    cells = torch.zeros(1, 1, 10, 10)
    cells[..., 1, 8], cells[..., 7, 2] = 0.6, 0.4
    assert likeliest_places(cells.log()).flatten().tolist() == approx([0.85, 0.15])


@pytest.mark.parametrize(("visible", "likelihood"), [(True, 0.75 * 0.2), (False, 0.25)])
def test_the_loss_is_the_likelihood_of_the_place_or_of_being_hidden(visible, likelihood):
    cells = torch.tensor([[0.1, 0.2], [0.3, 0.4]]).log().view(1, 1, 2, 2)
    top_right = Views(None, torch.tensor([[[0.75, 0.25]]]), torch.tensor([[visible]]))
    loss = locator_loss(Sightings(cells, torch.tensor([[log(3)]])), top_right)
    assert loss.item() == approx(-log(likelihood))


def test_the_classifier_moves_the_places_but_not_visibility(tmp_path):
    loop = new_loop(tiny("incopon", locator="joint", locator_weight=0), tmp_path)
    loop.advance()
    assert loop.learner.locator.here.weight.grad.any()
    assert not loop.learner.locator.nowhere.weight.grad.any()


def test_a_pretraining_fills_every_parts_block_and_the_shares_stay_exact(tmp_path):
    config = tiny("incopon", locator="joint", pretrain_ratio=1)
    shared = Evaluation(tiny("meta_baseline", rotation=15), "data").trial.parent
    assert Evaluation(config, "data").trial.parent.id == shared.id

    pretraining, loop = new_loop(config.first_stage(), tmp_path), new_loop(config, tmp_path)
    pretraining.advance()
    (learner := loop.learner).inherit(pretraining.learner)
    for copy in learner.backbone_copies():
        pairs = zip(copy.parameters(), pretraining.learner.encoder.parameters(), strict=True)
        assert all(torch.equal(*pair) for pair in pairs)
    loop.advance()
    support, queries = learner.eval().embed(loop.loader.test_views(torch.arange(4).numpy()))
    episode = support.unflatten(0, (1, 2, 2)), queries[None]
    torch.testing.assert_close(learner.concept_logits(*episode).sum(dim=2), learner.score(*episode))


def test_the_detectors_take_no_pretraining():
    assert not tiny("incopon", pretrain_ratio=1).reads("pretrain_ratio")


def test_each_locator_reads_only_its_own_options():
    def evaluation(**options):
        return Evaluation(tiny("incopon", **options), "data")

    joint, detectors = evaluation(locator="joint"), evaluation()
    assert joint.trial.parent is None
    assert joint.config.support_parts == "detected"
    assert evaluation(locator="joint", detector_ratio=3, detector_lr=0.1).id == joint.id
    assert evaluation(locator="joint", locator_weight=2).id != joint.id
    assert evaluation(locator_weight=2).id == detectors.id
    faster = evaluation(detector_lr=0.1)
    assert faster.id != detectors.id and faster.trial.parent.id == detectors.trial.parent.id


@pytest.mark.parametrize(("locator", "lr"), [("detectors", 0.1), ("joint", 0.002)])
def test_detector_lr_reaches_the_detectors_alone(locator, lr, tmp_path):
    loop = new_loop(tiny("incopon", locator=locator, lr=0.002, detector_lr=0.1), tmp_path)
    assert loop.optimiser.param_groups[0]["lr"] == lr
