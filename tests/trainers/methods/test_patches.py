"""Strips, their views, and the rules of the agent's walk."""

import itertools
from collections import Counter

import pytest
import torch

from tests.helpers import tiny
from trainers.methods.fewxat_agent.contrastive import other_views
from trainers.methods.fewxat_agent.learner import make_agent
from trainers.methods.fewxat_agent.paper_agent import keep_patches, patch_spans
from trainers.methods.fewxat_agent.walks import start_corners
from trainers.methods.patches import centre_corners, cut_strips


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [32, 48, 84])
def test_a_strip_is_the_three_patches_side_by_side(size):
    side, images = size // 3, torch.rand(4, 3, size, size) + 1
    corners = torch.randint(size - side + 1, (4, 3, 2))
    strips, masked = cut_strips(images, corners), keep_patches(images, corners, patch_spans(size))
    for image, places, strip, kept in zip(images, corners, strips, masked, strict=True):
        windows = [(..., slice(y, y + side), slice(x, x + side)) for x, y in places.tolist()]
        assert torch.equal(strip, torch.cat([image[window] for window in windows], dim=-1))
        expected = torch.zeros_like(image)
        for window in windows:
            expected[window] = image[window]
        assert torch.equal(kept, expected)


def test_the_twelve_views_are_six_orders_plain_and_rotated():
    strip = torch.tensor([1.0, 2, 3]).repeat_interleave(15).expand(1, 3, 15, 45)
    views = torch.cat([strip, other_views(strip, 11)])
    orders = [tuple(view[0, 7, 7::15].round().int().tolist()) for view in views]
    # Rotation brings zeros into a patch's corners.
    rotated = [bool(view.min() < 0.9999) for view in views]
    expected = itertools.product(itertools.permutations((1, 2, 3)), (False, True))
    assert sorted(zip(orders, rotated, strict=True)) == sorted(expected)


@pytest.mark.parametrize("agent", ["contrast", "map", "paper"])
@pytest.mark.parametrize("size", [32, 50, 84, 224])
@pytest.mark.parametrize(("b", "k"), [(1, 1), (1, 20), (3, 20), (7, 15)])
def test_each_step_is_one_of_the_five_actions(agent, size, b, k):
    config = tiny("fewxat", agent=agent, image_size=size, step_size=b, num_steps=k)
    walk = make_agent(config).walk(torch.randn(3, 3, size, size), rollouts=2)
    assert walk.corners.shape == (2, 3, k, 3, 2)
    assert start_corners(config).tolist() == [[0, 0], [size // 3, 0], [2 * (size // 3), 0]]
    path = torch.cat([start_corners(config).expand(2, 3, 1, 3, 2), walk.corners], dim=2)
    moves, last = path.diff(dim=2).abs(), size - size // 3
    at_edge = (walk.corners == 0) | (walk.corners == last)
    assert ((path >= 0) & (path <= last)).all()
    assert ((moves > 0).sum(dim=-1) <= 1).all()
    assert ((moves == 0) | (moves == b) | (at_edge & (moves < b))).all()
    assert walk.log_probs.isfinite().all()


@pytest.mark.parametrize("agent", [{"agent": "map"}, {"contrast_weight": 1}])
@torch.no_grad()
def test_the_step_probabilities_are_the_frequencies_of_the_steps(agent):
    config = tiny("fewxat", step_size=4, num_steps=3, overlap_penalty=0, **agent)
    draws = 20_000
    walk = make_agent(config).walk(torch.randn(1, 3, 32, 32), rollouts=draws)
    for steps in (1, 2):
        walks = [tuple(each) for each in walk.corners[:, 0, :steps].flatten(1).tolist()]
        stated = dict(zip(walks, walk.log_probs[:, 0, :steps].sum(-1).exp().tolist(), strict=True))
        assert len(stated) > 10
        for taken, count in Counter(walks).most_common(5):
            assert count == pytest.approx(draws * stated[taken], abs=4 * count**0.5)


@pytest.mark.parametrize(
    ("spread", "corners"),
    [(1, [[14, 14], [42, 14], [28, 42]]), (0.5, [[21, 21], [35, 21], [28, 35]])],
)
def test_centre_patches_lie_two_above_one(spread, corners):
    assert centre_corners(torch.zeros(1, 3, 84, 84), spread).tolist() == [corners]


@pytest.mark.parametrize("agent", ["contrast", "map", "dense", "paper"])
@pytest.mark.parametrize("training", [False, True])
def test_the_short_pass_stops_where_the_whole_walk_does(agent, training):
    learner = make_agent(tiny("fewxat", agent=agent, num_steps=6)).train(training)
    images = torch.randn(20, 3, 32, 32)
    torch.manual_seed(1)
    walked = learner.walk(images).corners[0]
    torch.manual_seed(1)
    assert torch.equal(learner.stops(images), walked)
