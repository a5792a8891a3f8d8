"""Explanations say what the model did, and their scores tell a good one from a control."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import CPU, tiny
from tests.trials import evaluate
from trainers.config.patches import patch_side
from trainers.contract import new_loop
from trainers.data.benchmarks.synthetic import IMAGES_A_CLASS, Synthetic
from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.explain.by_patches import PatchExplainer
from trainers.explain.pictures import evidence_for
from trainers.explain.regions import squares
from trainers.explain.scores import explanation_scores
from trainers.methods.concepts import Places, annotated_places
from trainers.methods.patches import cut_strips, last_corner
from trainers.scoring.accuracy import accuracy, count_correct
from trainers.scoring.classifier import Classifier


def classifier_of(config, folder, counts=(1, 3, 2), catalog=None):
    loop = new_loop(config, folder)
    loop.advance()
    loader = Loader(catalog, config, CPU) if catalog else loop.loader
    loop.learner.part_names = loader.catalog.part_names
    examples = {f"c{n}": n * IMAGES_A_CLASS + np.arange(count) for n, count in enumerate(counts)}
    return Classifier(loop.learner.eval(), loader, examples)


class HalfMarked(Synthetic):
    marked = np.arange(96 * IMAGES_A_CLASS) % 2 == 0


@pytest.mark.parametrize("catalog", [None, HalfMarked("synthetic")], ids=["marked", "half marked"])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "comet"},
        *({"method": "incopon", "weighting": x} for x in ("probability", "inverse")),
        {"method": "incopon", "locator": "joint"},
    ],
    ids=str,
)
def test_the_shares_add_up_to_the_real_margin(tmp_path, options, catalog):
    classifier = classifier_of(tiny(**options), tmp_path, catalog=catalog)
    queries = np.random.default_rng(0).integers(3 * IMAGES_A_CLASS, size=8)
    for image, logits in zip(queries, classifier.logits(queries), strict=True):
        evidence, (top, (winner, runner_up)) = evidence_for(classifier, image), logits.topk(2)
        shares = [concept.share for concept in evidence.concepts]
        assert sum(shares) == pytest.approx(float(top[0] - top[1]), rel=1e-3, abs=1e-6)
        assert evidence.runner_up == f"c{runner_up}"
        assert len(shares) == 5 + (options["method"] == "comet")
        for concept in evidence.concepts:
            classes = [each.image // IMAGES_A_CLASS for each in concept.sightings[1:]]
            assert classes == [winner, runner_up]


def test_a_part_is_shown_where_it_is_on_the_photo_beside_its_nearest_example(tmp_path, synthetic):
    classifier = classifier_of(tiny("comet", image_size=48), tmp_path, counts=(1, 3))
    image = IMAGES_A_CLASS + 2
    *parts, whole = evidence_for(classifier, image).concepts
    photo, points = synthetic.read(image)
    places = [concept.sightings[0].place for concept in parts]
    np.testing.assert_allclose(places, points / photo.size, atol=1e-5)
    assert np.isnan(whole.sightings[0].place).all()
    assert all(image in [each.image for each in concept.sightings[1:]] for concept in parts)


def test_a_path_starts_at_the_top_and_ends_on_what_was_classified(tmp_path):
    config = tiny("fewxat", image_size=48)
    classifier = classifier_of(config, tmp_path)
    evidence, how = evidence_for(classifier, 7), classifier.source.preprocessing
    corners = (evidence.paths - evidence.side / 2) * how.side - (how.side - how.size) // 2
    corners = torch.from_numpy(corners).round().long()
    assert corners[0].tolist() == [[0, 0], [16, 0], [32, 0]]
    assert corners.diff(dim=0).abs().sum(dim=-1).max() == config.step_size
    views, learner = classifier.source.test_views(np.array([7])), classifier.learner
    assert torch.equal(
        learner.encoder(cut_strips(views.images, corners[-1:])), learner.features(views)
    )


def test_squares_have_their_area_and_a_hidden_one_has_none():
    corners = torch.tensor([[[2.0, 0.0]], [[torch.nan, torch.nan]]])
    masks = squares(corners, 3, 8)
    assert masks.sum(dim=(1, 2)).tolist() == [9, 0]
    assert masks[0, :3, 2:5].all()


def scores_of(loop):
    return {k: np.mean(v) for k, v in explanation_scores(loop.learner, loop.loader).items()}


def test_patches_put_on_the_parts_cover_them_and_the_controls_do_not(tmp_path, monkeypatch):
    loop = new_loop(tiny("centre_patches", image_size=48, test_episodes=20), tmp_path)
    fixed = scores_of(loop)
    assert fixed["coverage"] == fixed["coverage_centre"] > fixed["coverage_random"]
    views_of, latest = loop.loader.test_views, []
    monkeypatch.setattr(
        loop.loader, "test_views", lambda x: latest.append(views_of(x)) or latest[-1]
    )

    def on_the_first_three(images):
        corners = latest[-1].parts[:, :3] * 48 - patch_side(48) / 2
        return corners.round().long().clamp(0, last_corner(48))

    monkeypatch.setattr(loop.learner, "corners", on_the_first_three)
    placed = scores_of(loop)
    assert placed["coverage"] > max(60, fixed["coverage"])
    assert placed["coverage_centre"] == fixed["coverage_centre"]


@pytest.mark.parametrize(("off_by", "pck"), [(0.14, 100), (0.16, 0)])
def test_a_part_counts_as_found_within_the_radius(tmp_path, monkeypatch, off_by, pck):
    loop = new_loop(tiny("incopon"), tmp_path)

    def locate(views):
        return Places(*[annotated_places(views) + off_by * torch.tensor([0.6, 0.8])] * 2)

    monkeypatch.setattr(loop.learner, "locate", locate)
    scores = scores_of(loop)
    assert scores["pck"] == pck
    assert 0 < scores["pck_mean_place"] < 60


def test_faithfulness_is_what_greying_the_patches_costs_beyond_the_control(tmp_path, monkeypatch):
    loop = new_loop(tiny("centre_patches", image_size=48, test_episodes=20), tmp_path)
    episodes = episodes_of(loop.loader.catalog, "novel", loop.config)
    intact = accuracy(loop.learner, loop.loader, episodes, loop.config.shots)
    findings = PatchExplainer.findings

    def with_a_control_outside_the_patches(*arguments):
        found = findings(*arguments)
        return found._replace(by_chance=~found.ranked)

    monkeypatch.setattr(PatchExplainer, "findings", with_a_control_outside_the_patches)
    scores = scores_of(loop)
    # Without its patches it is left with chance, and nothing else can matter to it.
    assert abs(intact - 50) > 5
    assert scores["lost_random"] == 0
    assert scores["faithfulness"] == pytest.approx(intact - 50, abs=0.01)


@pytest.mark.parametrize("method", ["centre_patches", "comet"])
def test_a_model_that_has_learnt_loses_more_to_its_explanation_than_to_chance(
    tmp_path, synthetic, method
):
    options = {"image_size": 48, "ways": 5, "train_episodes": 60, "val_every": 60, "lr": 5e-3}
    config = tiny(method, **options, test_episodes=40, test_queries=4, score_explanations="yes")
    scored, _ = evaluate(config, synthetic, tmp_path)
    row = scored.row()
    assert row["lost_ranked"] > row["faithfulness"] > 3
    if method == "centre_patches":
        # With all that it sees greyed out, it is left with chance.
        assert row["accuracy"] - row["lost_ranked"] == pytest.approx(20)
    plain, _ = evaluate(replace(config, score_explanations="no"), synthetic, tmp_path)
    assert (plain.trial_id, plain.correct, plain.scores) == (scored.trial_id, scored.correct, {})
    outcomes = [name.split("-")[-2] for name in plain.pictures]
    assert outcomes == ["right", "right", "wrong", "wrong"]
    assert all((tmp_path / plain.trial_id / name).exists() for name in plain.pictures)


def test_random_patches_stay_where_they_were_when_they_are_greyed(tmp_path):
    loop = new_loop(tiny("random_patches", image_size=48, test_episodes=40), tmp_path)
    episodes = episodes_of(loop.loader.catalog, "novel", loop.config)
    found = explanation_scores(loop.learner, loop.loader)["lost_ranked"]
    each = count_correct(loop.learner, loop.loader, episodes, loop.config.shots)
    # All that it sees is then grey, which leaves it exactly chance in every episode.
    assert found == [25 * right - 50 for right in each]


@pytest.mark.parametrize("options", [{}, {"locator": "joint"}], ids=str)
@torch.no_grad()
def test_parts_are_read_where_they_were_found_in_the_intact_image(options, tmp_path):
    loop = new_loop(tiny("incopon", image_size=48, **options), tmp_path)
    learner, views = loop.learner.eval(), loop.loader.test_views(np.arange(8))
    others = loop.loader.test_views(np.arange(100, 108))
    torch.testing.assert_close(learner.embed_in_place(views, views), learner.embed(views).as_query)
    assert not torch.equal(learner.embed_in_place(others, views), learner.embed(others).as_query)


@pytest.mark.parametrize("method", ["comet", "incopon"])
def test_a_wrong_answer_is_set_against_the_true_class(method, tmp_path):
    loop = new_loop(tiny(method, image_size=48), tmp_path)
    loop.learner.part_names = loop.loader.catalog.part_names
    examples = {name: np.arange(2) + 30 * number for number, name in enumerate("abcd")}
    classifier = Classifier(loop.learner, loop.loader, examples)
    logits = classifier.logits(np.array([5]))[0]
    last = int(logits.argmin())
    evidence = evidence_for(classifier, 5, rival=last)
    assert evidence.runner_up == "abcd"[last]
    assert evidence.margin == pytest.approx(float(logits.max() - logits.min()), rel=1e-3, abs=1e-5)
    assert {each.sightings[2].image // 30 for each in evidence.concepts} == {last}
