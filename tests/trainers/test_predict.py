"""A saved model on new photos."""

import csv
import io
import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from tests.helpers import CPU, ROOT, predict, tiny, write_own
from tests.trials import TRAINED, evaluate
from trainers.data.datasets import open_dataset
from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.errors import Refusal
from trainers.models import load_model
from trainers.predictor import Predictor
from trainers.scoring.accuracy import embed_all, scoring
from trainers.scoring.confusion import Confusion

LABELS = ["=1+1", "<b>&, 50%|é"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_own(tmp_path_factory.mktemp("own") / "mine")


def trained(root, method, **options):
    config, trials = tiny(method, dataset=str(root), **options), root.parent / "trials"
    record, _ = evaluate(config, open_dataset(str(root), root), trials)
    return trials / record.trial_id / "model.pt", config, record


def copy_classes(folder, classes):
    for label, files in classes.items():
        (folder / label).mkdir(parents=True)
        for index, path in enumerate(files):
            shutil.copy(path, folder / label / f"{index}.png")
    return folder


@pytest.fixture
def examples(root, tmp_path):
    files = [sorted((root / f"kind {n}").iterdir()) for n in range(2)]
    return copy_classes(tmp_path / "examples", {LABELS[0]: files[0][:1], LABELS[1]: files[1][:3]})


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((name, {}) for name in TRAINED if name not in ("comet", "incopon", "tim")),
        ("tim", {"adapt_steps": 2}),
        ("incopon", {"support_parts": "detected"}),
        ("incopon", {"locator": "joint"}),
    ],
    ids=str,
)
def test_predict_agrees_with_the_evaluation_on_its_episode(root, tmp_path, method, options):
    model, config, record = trained(root, method, **options)
    catalog = open_dataset(str(root), root)
    episode = episodes_of(catalog, "novel", config)[0]
    known, asked = episode[:, :2], episode[:, 2:].ravel()
    copy_classes(tmp_path, {str(n): [catalog.files[x] for x in row] for n, row in enumerate(known)})
    answers = Predictor(model, tmp_path, device="cpu").predict(catalog.files[x] for x in asked)
    assert (
        sum(each.label == truth for each, truth in zip(answers, "0011", strict=True))
        == record.correct[0]
    )

    with scoring(learner := load_model(model, config)):
        embedded = embed_all(learner, Loader(catalog, config, CPU), np.arange(catalog.size))
        logits = learner.score(embedded.as_support[known][None], embedded.as_query[asked][None])[0]
    expected = logits.softmax(dim=-1).amax(dim=-1).tolist()
    assert [each.probability for each in answers] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["protonet", "incopon", "relationnet", "matchingnet"])
def test_unequal_classes_count_as_if_the_smaller_were_repeated(root, examples, method):
    model, *_ = trained(root, method)
    unequal = Predictor(model, examples).predict(root / "kind 2")
    for copy in ("1.png", "2.png"):
        shutil.copy(examples / LABELS[0] / "0.png", examples / LABELS[0] / copy)
    equal = Predictor(model, examples).predict(root / "kind 2")
    assert [x.probability for x in unequal] == pytest.approx(
        [x.probability for x in equal], abs=1e-5
    )


@pytest.mark.parametrize("method", ["fewxat", "incopon"])
def test_the_command_prints_csv_and_draws_each_answer(root, examples, tmp_path, method):
    shutil.copy(trained(root, method)[0], tmp_path)
    images = [examples / LABELS[0] / "0.png", root / "kind 1"]
    command = ["model.pt", "--support", "examples", "--explain", "why", *images]
    said = predict(tmp_path, *command, env={"PYTHONIOENCODING": "ascii"})
    header, *rows = csv.reader(io.StringIO(said.stdout))
    assert (header, len(rows), said.stderr) == (["image", "label", "probability"], 7, "")
    assert rows[0][:2] == [str(images[0]), "'=1+1"]
    assert {row[1] for row in rows} == {"'=1+1", LABELS[1]}
    expected = Predictor(tmp_path / "model.pt", tmp_path / "examples").predict(
        tmp_path / each for each in images
    )
    assert [row[2] for row in rows] == [f"{each.probability:.4f}" for each in expected]
    assert sorted(path.name for path in (tmp_path / "why").iterdir())[:2] == ["1-0.png", "2-0.png"]
    assert len(list((tmp_path / "why").iterdir())) == 7


def test_evaluate_counts_every_answer_but_those_for_twins_of_examples(root, examples, tmp_path):
    model, *_ = trained(root, "protonet")
    files = sorted((root / "kind 1").iterdir())
    copy_classes(tmp_path / "labelled", {LABELS[1]: files[2:]})
    counts = Counter(each.label for each in Predictor(model, examples).predict(files[3:]))
    said = predict(tmp_path, model, "--support", examples, "--evaluate", "labelled")
    right, wrong = counts[LABELS[1]], counts[LABELS[0]]
    assert re.search(
        rf"1 {re.escape(LABELS[1])} +3 +{100 * right / 3:.1f}% +{right} +{wrong}", said.stdout
    )
    assert "leave out 1 photo with a twin among the examples" in said.stderr
    with pytest.raises(Refusal, match=r"Every photo of .* has a twin"):
        Predictor(model, examples).evaluate(examples)
    copy_classes(tmp_path / "labelled", {"=1+2": files})
    with pytest.raises(Refusal, match=r"Unknown class '=1\+2'"):
        Predictor(model, examples).evaluate(tmp_path / "labelled")


def test_a_confusions_figures():
    confusion = Confusion(list("abc"), Counter({("a", "a"): 6, ("a", "c"): 2, ("b", "a"): 2}))
    assert (confusion.accuracy, confusion.recalls) == (60, {"a": 75, "b": 0})
    wilson = binomtest(6, 10).proportion_ci(method="wilson")
    assert confusion.interval == pytest.approx([100 * end for end in wilson], abs=0.01)


def test_comet_is_refused_without_parts_and_agrees_with_them(root, tmp_path):
    model, config, _ = trained(root, "comet")
    with pytest.raises(Refusal, match="comet must be told where"):
        Predictor(model, root)
    predictor = Predictor(model, root, [root / "parts.csv"])
    catalog = open_dataset(str(root), root)
    ours = predictor.photos.test_views(np.arange(catalog.size))
    theirs = Loader(catalog, config, CPU).test_views(np.arange(catalog.size))
    assert torch.equal(ours.parts, theirs.parts)
    assert len(predictor.predict(root / "kind 3")) == 6
    with pytest.raises(Refusal, match="has no row for 1 image"):
        predictor.predict(shutil.copy(catalog.files[0], tmp_path / "new.png"))


def test_a_classification_model_needs_no_examples(root):
    model, _, record = trained(root, "fewxat", task="classification", epochs=1)
    assert record.pictures
    assert Predictor(model).evaluate(root)[1].counts.total() == 48


def test_the_model_file_decides_the_preprocessing_and_an_old_one_has_the_usual(
    root, examples, tmp_path
):
    model, *_ = trained(root, "protonet")
    content = torch.load(model)
    content["preprocessing"]["side"] = 32
    torch.save(content, tmp_path / "uncropped.pt")
    usual, other = (Predictor(each, examples) for each in (model, tmp_path / "uncropped.pt"))
    assert other.photos.preprocessing == replace(usual.photos.preprocessing, side=32)
    assert usual.predict(root / "kind 2") != other.predict(root / "kind 2")
    old = Predictor(ROOT / "tests" / "released" / "model.pt", examples)
    assert old.photos.preprocessing == replace(usual.photos.preprocessing, bits=16, profiles=False)


def test_bad_input_is_refused_with_its_cause(root, examples, tmp_path):
    model, *_ = trained(root, "protonet")
    torch.save([1], tmp_path / "other.pt")
    (tmp_path / "empty").mkdir()
    predictor = Predictor(model, examples)
    attempts = {
        "no model file": lambda: Predictor(tmp_path / "absent.pt", examples),
        "is not a model": lambda: Predictor(root / "parts.csv", examples),
        "not a model of this project": lambda: Predictor(tmp_path / "other.pt", examples),
        "Give --support": lambda: Predictor(model),
        "no class folders": lambda: Predictor(model, root / "kind 0"),
        "reads no parts": lambda: Predictor(model, examples, [root / "parts.csv"]),
        "tells 2 classes apart, not 8": lambda: Predictor(trained(root, "maml")[0], root),
        "holds no images": lambda: predictor.predict(tmp_path / "empty"),
        "Cannot read the image .*absent.jpg": lambda: predictor.predict("absent.jpg"),
        "has no explanations": lambda: predictor.predict(root, explain=tmp_path / "why"),
    }
    for message, attempt in attempts.items():
        with pytest.raises(Refusal, match=message):
            attempt()
    assert not (tmp_path / "why").exists()


@pytest.mark.parametrize("full_paths", [False, True])
def test_marks_stay_with_their_own_photos_among_namesakes(root, tmp_path, monkeypatch, full_paths):
    monkeypatch.chdir(tmp_path)
    for folder, x in (("known", 40), ("asked", 80)):
        write_own(tmp_path / folder, ["a", "b"], images=1, marked_every=0)
        rows = (f"{folder + '/' if full_paths else ''}{c}/0.png,head,{x},50" for c in "ab")
        (tmp_path / folder / "parts.csv").write_text("\n".join(["image,part,x,y", *rows]))
    predictor = Predictor(
        trained(root, "comet")[0], "known", ["known/parts.csv", "asked/parts.csv"]
    )
    predictor.predict("asked")
    assert [np.nanmax(predictor.photos.parts[x][:, 0]) for x in predictor.photos.files] == [
        40,
        40,
        80,
        80,
    ]
    model = trained(root, "incopon")[0]
    assert len(Predictor(model, "known", "known/parts.csv").predict("asked")) == 2
    with pytest.raises(Refusal, match="no row for any of the examples"):
        Predictor(model, "known", "asked/parts.csv")


def test_files_that_are_left_out_are_counted(root, examples, capsys):
    (examples / LABELS[0] / "a.dng").write_bytes(b"")
    shutil.copy(root / "kind 0" / "0.png", examples)
    Predictor(trained(root, "protonet")[0], examples)
    assert capsys.readouterr().err.count("is read without 1 ") == 2


def test_the_joint_locator_takes_no_marks(root, examples):
    model, *_ = trained(root, "incopon", locator="joint")
    with pytest.raises(Refusal, match="finds the parts of every photo"):
        Predictor(model, examples, parts=root / "parts.csv")
