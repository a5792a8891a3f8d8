"""The methods that build on the base classifier, against independent statements of their maths."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from torch.nn import functional as F

from benchmarks.agreement import predictions
from tests.helpers import CPU, tiny
from tests.trials import VARIANTS, evaluate, sampled
from trainers.data.loader import Loader
from trainers.errors import Refusal
from trainers.methods import build_learner
from trainers.methods.base import Episode
from trainers.methods.deepbdc_pretraining.learner import bdc_matrices
from trainers.methods.frn.learner import overlap
from trainers.models import load_model
from trainers.scoring.accuracy import embed_all, scoring
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.trainer import Trainer

SCORING_ONLY = ("simpleshot", "rfs", "tim")
FINETUNED = ("meta_baseline", "feat", "frn", "deepbdc")
SMALL = {
    **{"ways": 5, "min_crop": 1, "jitter": 0, "lr": 5e-3, "batch_size": 25},
    **{"train_episodes": 150, "val_every": 150, "test_episodes": 30, "test_queries": 3},
}


@pytest.fixture(scope="module")
def trained(synthetic, tmp_path_factory):
    trainer = Trainer(synthetic, Storage(tmp_path_factory.mktemp("trials")), CPU)

    def get(method, **options):
        own = {"tim": {"adapt_steps": 10, "adapt_lr": 0.01}, "feat": {"finetune_ratio": 0.1}}
        config = tiny(method, **SMALL | own.get(method, {}) | options)
        evaluation = Evaluation(config, synthetic.fingerprint)
        accuracy = trainer.evaluate(evaluation).accuracy
        learner = load_model(trainer.storage.model(evaluation.trial), config)
        return accuracy, learner, Loader(synthetic, config, CPU)

    return get


def test_one_pretraining_serves_several_methods_at_any_ways_and_shots():
    configs = [
        tiny(**VARIANTS[name], ways=ways, shots=shots)
        for name in (*SCORING_ONLY, "meta_baseline")
        for ways, shots in ((5, 1), (20, 5))
    ]
    (first,) = {Evaluation(each, "data").trial.parent.id for each in configs}
    assert Evaluation(replace(configs[-1], finetune_lr=0.5), "data").trial.parent.id == first
    assert Evaluation(replace(configs[0], optimizer="sgd"), "data").trial.parent.id != first


@pytest.mark.parametrize("method", SCORING_ONLY)
def test_a_method_that_only_scores_gains_from_the_pretraining(trained, method):
    assert trained(method)[0] > max(50, trained(method, pretrain_ratio=0.001)[0] + 15)


@pytest.mark.parametrize("method", FINETUNED)
def test_finetuning_starts_from_the_pretrained_weights(method, synthetic, tmp_path):
    config = tiny(method, pretrain_ratio=1, lr=0.1, finetune_lr=1e-12)
    evaluate(config, synthetic, tmp_path)
    stages = Evaluation(config, synthetic.fingerprint).trial.chain
    first, second = (load_model(Storage(tmp_path).model(each)) for each in stages)
    for before, after in zip(first.encoder.parameters(), second.encoder.parameters(), strict=True):
        torch.testing.assert_close(after, before)
    if method in ("frn", "deepbdc"):
        scale = second.logarithms[-1] if method == "frn" else second.log_scale
        torch.testing.assert_close(scale, first.log_scale)


def test_without_pretraining_there_must_be_weights_to_score():
    with pytest.raises(Refusal, match="needs weights from init"):
        tiny("rfs", pretrain_ratio=0)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("simpleshot", {}),
        ("simpleshot", {"metric": "cosine"}),
        ("feat", {}),
        ("tim", {"metric": "cosine"}),
    ],
    ids=str,
)
def test_easyfsl_predicts_the_same_from_the_same_features_and_weights(trained, method, options):
    ours, theirs = predictions(*trained(method, **options)[1:])
    assert torch.equal(ours, theirs)
    # So that agreeing is no matter of course.
    assert not torch.equal(ours, predictions(*trained("protonet", train_episodes=1)[1:])[1])


def test_simpleshot_centres_on_the_base_classes_alone(trained):
    _, learner, loader = trained("simpleshot")
    with scoring(learner):
        base = embed_all(learner, loader, loader.labelled("base").images).as_query
    torch.testing.assert_close(learner.base_mean, base.mean(dim=0))


@pytest.mark.parametrize(("ways", "shots", "c"), [(5, 1, 1), (5, 5, 1), (20, 3, 10), (3, 10, 0.1)])
def test_rfs_is_scikit_learns_logistic_regression(ways, shots, c):
    torch.manual_seed(0)
    support, queries = torch.rand(1, ways, shots, 12) ** 4, torch.rand(1, 9, 12) ** 4
    ours = build_learner(tiny("rfs", regression_c=c), 0).score(support, queries)[0]
    known, asked = (F.normalize(x.flatten(0, -2).double(), dim=-1) for x in (support, queries))
    model = LogisticRegression(C=c, tol=1e-10, max_iter=1000)
    model.fit(known, np.arange(ways).repeat(shots))
    np.testing.assert_allclose(ours.softmax(dim=-1), model.predict_proba(asked), atol=1e-4)


def test_tim_uses_the_queries_and_keeps_episodes_apart():
    torch.manual_seed(0)
    centres, truth = torch.randn(40, 5, 1, 32), torch.arange(75) // 15
    support, queries = (centres + 1.5 * torch.randn(40, 5, count, 32) for count in (1, 15))
    queries = queries.flatten(1, 2)
    still, adapting = (
        build_learner(tiny("tim", adapt_steps=steps, adapt_lr=0.01), 0) for steps in (0, 50)
    )
    before, after = (each.score(support, queries) for each in (still, adapting))
    right = [(each.argmax(dim=-1) == truth).float().mean() for each in (before, after)]
    assert right[1] > right[0] + 0.05
    distances = torch.cdist(F.normalize(queries, dim=-1), F.normalize(support[:, :, 0], dim=-1))
    torch.testing.assert_close(before.softmax(-1), (-7.5 * distances.square()).softmax(-1))
    torch.testing.assert_close(
        adapting.score(support[:1], queries[:1]), after[:1], atol=1e-3, rtol=0
    )


def test_frn_rebuilds_each_cell_by_ridge_regression():
    torch.manual_seed(0)
    learner = build_learner(tiny("frn", sharpness=1), 0)
    support, queries = torch.randn(1, 3, 2, 4, 8), torch.randn(1, 5, 4, 8)
    with torch.no_grad():
        learner.logarithms.copy_(torch.tensor([2.0, 0.5, 3.0]).log())
        logits = learner.score(support, queries)[0]
    for way, pool in enumerate(support[0].flatten(1, 2).numpy()):
        for query, cells in enumerate(queries[0].numpy()):
            ridge = Ridge(2 * len(pool) / 8, fit_intercept=False).fit(pool.T, cells.T)
            error = np.square(cells - 0.5 * ridge.predict(pool.T).T).sum(axis=1).mean()
            assert logits[query, way] == pytest.approx(-3 * error, rel=1e-3)


def test_a_bdc_matrix_is_the_doubly_centred_distances_of_channels():
    torch.manual_seed(0)
    channels, centring = torch.randn(1, 6, 20).double(), np.eye(6) - 1 / 6
    expected = centring @ (0.5 * cdist(channels[0], channels[0])) @ centring
    np.testing.assert_allclose(bdc_matrices(channels, torch.tensor(0.25))[0], expected, atol=5e-3)


def test_frn_shrinks_its_cells_on_resnet_alone():
    images = torch.randn(2, 3, 32, 32)
    for name, divisor in (("conv4", 1), ("resnet12", 80**0.5)):
        learner = build_learner(tiny("frn", backbone=name), 0).eval()
        cells = learner.encoder(images).flatten(2).mT
        torch.testing.assert_close(learner.features(images), cells / divisor)


def test_frns_second_loss_sums_the_products_of_different_classes_cells():
    pools = torch.randn(3, 4, 5, generator=torch.Generator().manual_seed(0))
    unit = pools / pools.norm()
    pairs = sum((unit[a] @ unit[b].T).square().sum() for a, b in ((0, 1), (0, 2), (1, 2)))
    torch.testing.assert_close(overlap(pools), pairs)


@pytest.mark.parametrize(("shots", "weight", "temperature"), [(1, 1, 16), (5, 0.1, 64)])
def test_feats_second_loss_is_of_unadapted_images(synthetic, shots, weight, temperature):
    learner = build_learner(config := tiny("feat", shots=shots), 0).eval()
    views = sampled(Loader(synthetic, config, CPU), "base", np.random.default_rng(0))
    with torch.no_grad():
        terms, features = learner.losses(Episode(views, None)), learner.features(views.images)
        centres = learner.attention(features.view(2, shots + 2, config.width)).mean(dim=1)
        first = learner.label_losses(learner.episode_logits(Episode(views, None)))["loss"]
    logits = -torch.cdist(features, centres).square() / temperature
    second = F.cross_entropy(logits, torch.arange(2).repeat_interleave(shots + 2))
    torch.testing.assert_close(terms["loss"], first + weight * second)
