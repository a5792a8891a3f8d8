"""Each baseline against an independent statement of its maths."""

import copy

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch import nn
from torch.nn import functional as F

from tests.helpers import tiny
from tests.trials import sampled
from trainers.contract import new_loop
from trainers.methods import build_learner
from trainers.methods.base import Episode
from trainers.methods.baselinepp.learner import initial_weights
from trainers.methods.metaoptnet.svm import solve_dual, svm_scores


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def learner_of(method, **options):
    return build_learner(tiny(method, **options), 0, ("a", "b", "c"))


def reference_dual(gram, ways, c):
    count = len(gram)
    hessian, targets = gram + np.eye(count), np.repeat(np.eye(ways), count // ways, axis=1).ravel()
    whole, sums = np.kron(np.eye(ways), hessian), np.tile(np.eye(count), ways)
    return minimize(
        lambda a: (a @ whole @ a / 2 - targets @ a, whole @ a - targets),
        np.zeros(ways * count),
        jac=True,
        method="SLSQP",
        bounds=[(None, c * y) for y in targets],
        constraints={"type": "eq", "fun": lambda a: sums @ a, "jac": lambda a: sums},
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x.reshape(ways, count)


@pytest.mark.parametrize("size", [0.1, 1, 5, 20])
@pytest.mark.parametrize(
    ("ways", "shots", "c"), [(2, 1, 0.1), (5, 1, 0.1), (5, 3, 0.1), (3, 4, 10)]
)
def test_the_svm_solver_agrees_with_slsqp(ways, shots, c, size):
    features = size * torch.randn(2, ways * shots, 4, dtype=torch.float64)
    gram = features @ features.mT
    for ours, each in zip(solve_dual(gram, ways, c), gram, strict=True):
        np.testing.assert_allclose(ours, reference_dual(each.numpy(), ways, c), atol=2e-5)


@pytest.mark.parametrize("size", [0.3, 2])
def test_the_svms_gradient_agrees_with_finite_differences(size):
    support = (size * torch.randn(1, 3, 2, 4, dtype=torch.float64)).requires_grad_()
    queries = torch.randn(1, 2, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda *inputs: svm_scores(*inputs, 0.1), (support, queries), eps=1e-5, atol=1e-4
    )


@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e6, 1e15])
@pytest.mark.parametrize("duplicates", [False, True])
def test_duplicate_zero_or_huge_support_features_stay_finite(size, duplicates):
    support = size * torch.randn(2, *((1, 1) if duplicates else (5, 5)), 16).expand(2, 5, 5, 16)
    queries = torch.randn(2, 10, 16, requires_grad=True)
    logits = svm_scores(support.requires_grad_(), queries, 0.1)
    F.cross_entropy(logits.flatten(0, 1), torch.arange(20) % 5).backward()
    assert all(each.isfinite().all() for each in (logits, support.grad, queries.grad))


@pytest.mark.parametrize("method", ["baselinepp", "matchingnet", "metaoptnet"])
@torch.no_grad()
def test_well_separated_features_are_all_classified_rightly(method):
    learner = learner_of(method).eval()
    centres = 3 * torch.randn(2, 4, 1, learner.feature_count)
    support = centres + 0.1 * torch.randn(2, 4, 3, learner.feature_count)
    assert learner.score(support, centres[:, :, 0]).argmax(dim=-1).tolist() == [[0, 1, 2, 3]] * 2


def test_baselinepp_fits_each_episode_as_torchs_own_weight_norm_would():
    learner = learner_of("baselinepp").eval()
    features = learner.feature_count
    support, queries = torch.rand(2, 3, 2, features), torch.rand(2, 5, features)
    generator, head = torch.Generator().manual_seed(0), nn.Linear(features, 3, bias=False)
    head.weight.data = initial_weights(3, features, generator)[0]
    head = nn.utils.parametrizations.weight_norm(head)
    optimiser = torch.optim.SGD(
        head.parameters(), lr=0.01, momentum=0.9, dampening=0.9, weight_decay=0.001
    )
    for order in torch.rand(100, 6, generator=generator).argsort():
        for batch in order.split(4):
            optimiser.zero_grad()
            logits = 2 * head(F.normalize(support[1].flatten(0, 1)[batch]))
            F.cross_entropy(logits, batch // 2).backward()
            optimiser.step()
    expected = 2 * head(F.normalize(queries[1]))
    torch.testing.assert_close(learner.score(support, queries)[1], expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_matchingnet_gives_probabilities_from_embeddings_that_depend_on_the_support():
    learner = learner_of("matchingnet", cosine_scale=5).eval()
    support, queries = torch.rand(1, 3, 2, 32), torch.rand(1, 4, 32)
    before = learner.score(support, queries)
    torch.testing.assert_close(before.exp().sum(dim=-1), torch.ones(1, 4))
    support[0, 2] = 3 * torch.randn(2, 32)
    # Without context, a third class could not change the odds between the first two.
    odds = [each[..., 0] - each[..., 1] for each in (before, learner.score(support, queries))]
    assert (odds[0] - odds[1]).abs().max() > 1e-3


@torch.no_grad()
def test_relationnet_compares_the_class_mean_joined_to_the_query(tmp_path):
    loop = new_loop(tiny("relationnet", image_size=84), tmp_path)
    learner, views = loop.learner.eval(), loop.loader.test_views(np.array([0, 1, 30, 31, 60]))
    maps, embedded = learner.encoder(views.images), learner.embed(views)
    assert maps.shape[2:] == (19, 19)
    pairs = torch.cat([maps[:4].unflatten(0, (2, 2)).mean(dim=1), maps[[4, 4]]], dim=1)
    ours = learner.score(
        embedded.as_support[:4].unflatten(0, (1, 2, 2)), embedded.as_query[None, 4:]
    )
    torch.testing.assert_close(ours.flatten(), learner.relation(learner.join(pairs)).flatten())


def maml_and_episode(tmp_path, **options):
    loop = new_loop(tiny("maml", **options), tmp_path)
    views = sampled(loop.loader, "base", np.random.default_rng(0))
    return loop.learner.double(), Episode(
        type(views)(views.images.double(), views.parts, views.visible), None
    )


def test_first_order_maml_is_the_query_gradient_after_five_plain_sgd_steps(tmp_path):
    learner, episode = maml_and_episode(tmp_path, order="first")
    learner.losses(episode)["loss"].backward()
    network, images = copy.deepcopy(learner.network), episode.views.images
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01)
    for step, rows in enumerate([[0, 1, 4, 5]] * 5 + [[2, 3, 6, 7]]):
        optimiser.zero_grad()
        F.cross_entropy(network(images[rows]), torch.tensor([0, 0, 1, 1])).backward()
        if step < 5:
            optimiser.step()
    for ours, theirs in zip(learner.parameters(), network.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


@pytest.mark.parametrize(("order", "exact"), [("second", True), ("first", False)])
def test_only_second_order_maml_has_the_true_gradient(tmp_path, order, exact):
    learner, episode = maml_and_episode(tmp_path, order=order)
    learner.losses(episode)["loss"].backward()
    weight, step = learner.network[1].weight, 1e-8
    direction, losses = torch.randn_like(weight), []
    for move in (step, -2 * step):
        weight.data += move * direction
        losses.append(learner.losses(episode)["loss"].item())
    slope = (losses[0] - losses[1]) / (2 * step)
    assert (slope == pytest.approx((weight.grad * direction).sum().item(), rel=1e-4)) == exact
