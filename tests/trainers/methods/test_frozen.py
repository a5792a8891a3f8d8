"""The methods that train nothing."""

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.class_weight import compute_sample_weight
from torch.nn import functional as F

from tests.encoders import COLOURS, RESNET, VIT, write_blotches
from tests.helpers import tiny, write_own
from tests.trials import evaluate
from trainers import contract
from trainers.data.datasets import open_dataset
from trainers.data.views import Views
from trainers.errors import Refusal
from trainers.explain.regions import squares
from trainers.methods import build_learner
from trainers.methods.frozen import centres_of
from trainers.methods.kernel_ridge import kernel_ridge
from trainers.methods.sealed_patches.learner import choose_corners
from trainers.training.budgets import load_budget

pytestmark = pytest.mark.usefixtures("weights")
METHODS = ["whole_photo", "sealed_patches", "matched_parts"]
SIZE, TOKEN = 112, 16


def frozen(method, **options):
    return tiny(
        method, **{"backbone": f"timm:{VIT}", "image_size": SIZE, "view": "whole"} | options
    )


@pytest.mark.parametrize("check", contract.CHECKS)
@pytest.mark.parametrize("method", METHODS)
def test_the_contract(method, check, tmp_path):
    check(frozen(method, image_size=64), tmp_path)


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_pixels_outside_the_patches_cannot_change_the_scores(seed):
    torch.manual_seed(seed)
    learner, images = (
        build_learner(frozen("sealed_patches"), 0).eval(),
        torch.randn(6, 3, SIZE, SIZE),
    )
    embedded = learner.encode(images)
    # From the places that the picture shows, so that it is held to the same promise.
    corners = ((centres_of(embedded[:, -3:]) - learner.side / 2) * SIZE).round()
    seen = squares(corners, learner.side * SIZE, SIZE)[:, None]
    assert 0.2 < seen.float().mean() <= 0.3

    def scores(images):
        queries = learner.encode_at(images, corners.long() // TOKEN)
        return learner.score(embedded.unflatten(0, (1, 3, 2)), queries[None])

    assert torch.equal(
        scores(images), learner.score(embedded.unflatten(0, (1, 3, 2)), embedded[None])
    )
    assert torch.equal(scores(images.where(seen, torch.nan)), scores(images))
    assert not torch.equal(scores(images.where(~seen, 0)), scores(images))


@torch.no_grad()
def test_a_sealed_part_is_seen_through_its_own_square_alone():
    learner, images = (
        build_learner(frozen("matched_parts"), 2).eval(),
        torch.randn(1, 3, SIZE, SIZE),
    )
    cells, changed = torch.tensor([[[1, 1], [5, 4]]]), images.clone()
    changed[..., 2 * TOKEN :, :] = 0
    before, after = (learner.sealed_at(each, cells)[0] for each in (images, changed))
    assert torch.equal(before[0], after[0])
    assert not torch.equal(before[1], after[1])
    learner.is_sealed, embedded = True, learner.encode(images)
    found = (centres_of(embedded) * SIZE // TOKEN).long()
    expected = F.normalize(learner.sealed_at(images, found), dim=-1)
    torch.testing.assert_close(learner.deciding(learner.encode(images)), expected)


@torch.no_grad()
def test_attention_is_the_class_tokens_own():
    learner, images = (
        build_learner(frozen("sealed_patches"), 0).eval(),
        torch.randn(2, 3, SIZE, SIZE),
    )
    layer, seen = learner.trunk.model.blocks[-1].attn, []
    layer.fused_attn = False
    layer.attn_drop.register_forward_hook(lambda module, given, made: seen.append(made))
    found = learner.tokens.look(images).attention
    torch.testing.assert_close(found.flatten(1), seen[0][:, :, 0, 1:].mean(dim=1))


def test_patches_go_where_attention_is_and_never_overlap():
    attention = torch.rand(200, 16, 16, generator=torch.Generator().manual_seed(0))
    attention[0, 2:7, 9:14] += 5
    corners = choose_corners(attention, 5)
    assert corners[0, 0].tolist() == [9, 2]
    assert (squares(corners, 5, 16).sum(dim=(1, 2)) == 75).all()


@torch.no_grad()
def test_a_part_is_found_by_its_look_and_an_unseen_one_borrows_its_twins():
    torch.manual_seed(0)
    learner = build_learner(frozen("matched_parts"), 3).eval()
    learner.part_names = ("left eye", "right eye", "tail")
    images, look = torch.zeros(2, 3, SIZE, SIZE), 3 * torch.randn(3, TOKEN, TOKEN)
    images[0, :, 16:32, 80:96] = images[1, :, 64:80, 32:48] = look
    marks, visible = torch.full((1, 3, 2), 0.0), torch.tensor([[True, False, False]])
    marks[0, 0] = torch.tensor([88, 24]) / SIZE
    learner.learn_parts(lambda count: Views(images[:1], marks, visible))
    found = centres_of(learner.encode(images[1:]))[0] * SIZE
    torch.testing.assert_close(found[:2], torch.tensor([[40.0, 72.0]] * 2))
    assert found[2].isnan().all()


@pytest.mark.parametrize("most", [5000, 9])
def test_the_boundary_is_scikit_learns_with_classes_weighted_alike(most, monkeypatch):
    monkeypatch.setattr("trainers.methods.kernel_ridge.MOST_EXAMPLES", most)
    generator, labels = torch.Generator().manual_seed(0), torch.tensor([0] * 20 + [1] * 5 + [2])
    known, asked = (F.normalize(torch.randn(n, 8, generator=generator)) for n in (26, 50))
    ours = kernel_ridge(known[:, None], labels, 3, shrinkage=0.7).scores(asked[:, None])[:, 0]
    used = list(range(26)) if most > 26 else [0, 1, 2, 3, 20, 21, 22, 23, 25]
    weights = compute_sample_weight("balanced", labels[used])
    theirs = KernelRidge(0.7, kernel="rbf", gamma=1).fit(
        known[used], np.eye(3)[labels[used]], weights
    )
    np.testing.assert_allclose(ours, theirs.predict(asked), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "score"), [("sealed_patches", "coverage"), ("matched_parts", "pck")]
)
def test_its_explanations_are_scored_and_drawn(method, score, tmp_path):
    catalog = open_dataset(str(write_own(tmp_path / "mine", "abc")), tmp_path)
    config = frozen(method, score_explanations="yes", test_classes="all")
    record, training = evaluate(config, catalog, tmp_path / "trials")
    assert {score, "faithfulness"} <= record.scores.keys()
    assert (bool(record.pictures), training.best_step) == (True, 0)


@pytest.mark.parametrize("method", METHODS[:2])
def test_it_classifies(method, tmp_path):
    root = write_blotches(tmp_path / "mine", dict.fromkeys(COLOURS, 10))
    catalog, config = open_dataset(str(root), root), frozen(method, task="classification")
    assert evaluate(config, catalog, tmp_path / "trials")[0].correct == [1] * 6


def test_what_cannot_work_is_refused():
    resolve = load_budget("quick").resolve
    attempts = {
        "needs a timm: backbone": lambda: frozen("whole_photo", backbone="conv4"),
        "needs a vision transformer": lambda: resolve(
            {"method": "sealed_patches", "backbone": f"timm:{RESNET}"}
        ),
        "must be a multiple of that": lambda: build_learner(frozen(METHODS[1], image_size=100), 0),
        "would test it on its own training classes": lambda: tiny("incopon", test_classes="all"),
    }
    for message, attempt in attempts.items():
        with pytest.raises(Refusal, match=message):
            attempt()


@pytest.mark.parametrize(("shots", "telling", "heard"), [(6, 0, 0), (6, 1, 1), (1, 1, 0)])
def test_the_say_goes_to_the_features_that_foretell_the_examples(shots, telling, heard):
    generator, labels = torch.Generator().manual_seed(0), torch.arange(4).repeat(shots)
    features = torch.randn(len(labels), 2, 16, generator=generator)
    features[:, telling] += 9 * torch.eye(16)[labels]
    found = kernel_ridge(F.normalize(features, dim=-1), labels, 4, 0.1, rivals=True)
    sizes = found.weights.abs().sum(dim=(1, 2))
    assert sizes[heard] > 1000 * sizes[1 - heard]
