"""What `fit` says of its model is true of that model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from sklearn.kernel_ridge import KernelRidge
from torch.nn import functional as F

from benchmarks.fitting.retakes import frame
from tests.encoders import COLOURS, VIT, speckles, write_blotches
from tests.helpers import CPU, fewshot
from trainers import Predictor, Refusal
from trainers.backbones.timm_models import makers_options
from trainers.fitting.examples import Examples
from trainers.fitting.fit_photos import fit_examples
from trainers.fitting.fitted import frozen_learner
from trainers.fitting.outputs import Outputs
from trainers.methods import make_config
from trainers.methods.frozen import regions
from trainers.methods.kernel_ridge import kernel_ridge, scores_without


@pytest.fixture(scope="module")
def learner():
    options = {"method": "whole_photo", "backbone": f"timm:{VIT}"} | makers_options(VIT)
    return frozen_learner(make_config(options), ())


def points(centres, noise, seed=0):
    """Synthetic features, scattered round the axes that `centres` number."""
    scatter = torch.randn(len(centres), 64, generator=torch.Generator().manual_seed(seed))
    return regions((torch.eye(64)[list(centres)] + noise * scatter)[:, None])


def fitted(learner, labels, embedded, groups=None):
    count, names = len(labels), list(map(str, range(len(labels))))
    groups = torch.as_tensor(range(count) if groups is None else groups)
    marks = torch.zeros(count, 0, 2)
    examples = Examples(
        labels, names, names, [1] * count, names, groups, groups, [], marks, embedded
    )
    return fit_examples(learner, examples, Path(), Outputs(*[Path()] * 3))


def classes(count, size):
    centres = np.repeat(range(count), size)
    return [f"c{each}" for each in centres], centres


def test_leaving_out_gives_what_solving_again_does():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(3).repeat(10)
    known = F.normalize(torch.randn(30, 1, 8, generator=generator), dim=-1)
    boundary = kernel_ridge(known, labels, 3, 0.1)
    (ours,) = scores_without(boundary, labels, 0.1, [(torch.arange(6), known[:6])])
    theirs = KernelRidge(0.1, kernel="rbf", gamma=1).fit(known[6:, 0], np.eye(3)[labels[6:]])
    np.testing.assert_allclose(ours, theirs.predict(known[:6, 0]), atol=1e-5)


@pytest.mark.parametrize("retake", [frame, lambda photo, rng: photo], ids=["bursts", "copies"])
def test_ten_objects_have_the_interval_of_ten(fit, tmp_path, retake):
    rng = np.random.default_rng(0)
    for number in range(10):
        (folder := tmp_path / "mine" / ("red", "blue")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        photo = speckles(COLOURS[folder.name], rng)
        for take in range(4):
            retake(photo, rng).save(folder / f"{number}-{take}.png")
    found, ten = fit("mine"), 100 * np.array(binomtest(10, 10).proportion_ci(method="wilson"))
    assert found.confusion.interval == pytest.approx(ten, abs=0.01)
    assert "The 40 photos count as 10," in str(found.summary())
    with pytest.raises(Refusal, match="10 objects or groups could be held out, and that takes 19"):
        Predictor("model.pt").predict("mine", unknown=0.05)
    for path in tmp_path.glob("mine/*/*-[123].png"):
        path.unlink()
    assert found.score.interval == pytest.approx(fit("mine").score.interval)


def test_unknown_keeps_its_rate_when_every_object_comes_four_times(learner):
    (labels, centres), rates = classes(4, 10), []
    for seed in range(10):
        frames = points(centres, 0.2, seed).repeat_interleave(4, dim=0)
        model, _ = fitted(learner, np.repeat(labels, 4).tolist(), frames, np.repeat(range(40), 4))
        familiarity = model.classifier(CPU).familiarity(points([*range(4)] * 100, 0.2, 99))
        rates.append(float((familiarity < model.calibration.threshold(0.1)).float().mean()))
    assert np.mean(rates) == pytest.approx(0.1, abs=0.04)


def test_a_declared_group_is_held_back_together(fit, tmp_path):
    # Each camera has a tint of its own and sees one class, so only the tint tells the class.
    write_blotches(tmp_path / "mine", {"a/red": 4, "a/green": 4, "b/blue": 4})
    (tmp_path / "mine/b/grey").mkdir()
    for number in range(4):
        speckles((150, 110, 50), np.random.default_rng(number)).save(f"mine/b/grey/{number}.png")
    assert fit("mine").score.accuracy > 90
    grouped = fit("mine", group_by="folders")
    assert (grouped.groups, grouped.score.accuracy <= 50) == (4, True)
    assert "count as 4," in fewshot(tmp_path, "fit", "mine", "--group-by", "folders").stdout


def test_the_first_line_says_that_it_finds_no_defect(learner):
    # Each defect is a good tile with a mark of its own.
    embedded = points([0] * 33, 0.02)
    embedded[range(3), 0, range(1, 4)] += 0.5
    _, found = fitted(learner, ["defect"] * 3 + ["good"] * 30, regions(embedded[..., :-2]))
    first, _, weakest, *_ = found.summary()
    assert first.startswith("It gets about 50 of 100 right") and "guessing gets 50" in first
    assert "It finds none of the 3 photos of defect. It may be no better than guessing." in first
    assert weakest.endswith("is defect, with 0 of 100 right. It is most often taken for good.")
    assert (found.suspects, len(found.hard), round(found.confusion.accuracy)) == ([], 3, 91)


def test_a_wrong_label_is_set_apart_from_hard_photos(learner):
    labels, centres = classes(6, 12)
    embedded = points(centres, 0.27)
    embedded[0] = points([3], 0.1)[0]
    _, found = fitted(learner, labels, embedded)
    assert found.suspects[0][:3] == (Path("0"), "c0", "c3")
    assert (len(found.suspects), len(found.hard)) == (2, 4)


@pytest.mark.parametrize(
    ("size", "noise", "answer"), [(8, 0.33, "yes"), (50, 0.05, "no"), (2, 0.3, "cannot tell")]
)
def test_whether_more_photos_would_help(learner, size, noise, answer):
    labels, centres = classes(6, size)
    assert fitted(learner, labels, points(centres, noise))[1].more_photos == answer


def test_the_figure_is_the_saved_models_when_only_some_photos_decide(learner, monkeypatch):
    monkeypatch.setattr("trainers.methods.kernel_ridge.MOST_EXAMPLES", 120)
    # Three classes of ten looks each, which come in turn as subfolders do.
    labels, looks = classes(3, 200)[0], np.repeat(range(30), 20)
    model, found = fitted(learner, labels, points(looks, 0.15))
    guesses = model.classifier(CPU).shares(points(looks, 0.15, seed=1)).sum(dim=1).argmax(dim=-1)
    truth = 100 * np.mean(guesses.numpy() == looks // 10)
    assert (len(model.solution.rows), truth > 80) == (120, True)
    assert found.score.interval[0] < truth < found.score.interval[1]


def test_a_model_loads_without_solving_again(fit, tmp_path, monkeypatch):
    fit(write_blotches(tmp_path / "mine", {"red": 2, "blue": 2}))
    monkeypatch.delattr("trainers.methods.frozen.kernel_ridge")
    assert [x.label for x in Predictor("model.pt").predict("mine/red")] == ["red"] * 2


@pytest.mark.parametrize(
    ("limit", "noun"), [("MOST_PHOTOS", "photos"), ("MOST_CLASSES", "classes")]
)
def test_a_folder_past_a_limit_is_refused_before_any_photo_is_opened(
    fit, tmp_path, monkeypatch, limit, noun
):
    monkeypatch.setattr(f"trainers.fitting.encoding.{limit}", 2)
    for name in "abc":
        (tmp_path / "mine" / name).mkdir(parents=True)
        (tmp_path / "mine" / name / "0.jpg").touch()
    with pytest.raises(Refusal, match=f"has 3 {noun}, over the limit of 2"):
        fit("mine")


def test_a_test_of_nothing_but_twins_gives_no_figure(fit, tmp_path):
    write_blotches(tmp_path / "mine/train", {"red": 2, "blue": 2})
    shutil.copytree("mine/train", "mine/test")
    found = fit("mine")
    assert (found.test, len(found.left_out), "On 4" in str(found.summary())) == (None, 4, False)
