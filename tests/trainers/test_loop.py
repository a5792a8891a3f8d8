import json
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch

from tests.helpers import CPU, TINY_FLAGS, interrupted, tiny, train, write_cub
from tests.trials import evaluate
from trainers.data.loader import Loader
from trainers.errors import Diverged, Refusal
from trainers.models import load_model
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.trainer import Trainer


@pytest.mark.parametrize(
    ("method", "stage"),
    [
        ("fewxat", "fewxat_agent"),
        pytest.param("fewxat", "fewxat", marks=pytest.mark.slow),
        pytest.param("incopon", "comet", marks=pytest.mark.slow),
        ("incopon", "incopon"),
    ],
)
def test_resuming_gives_the_undisturbed_numbers(synthetic, tmp_path, method, stage):
    config = tiny(method, train_episodes=8)
    record, training = evaluate(config, synthetic, tmp_path / "undisturbed")
    interrupted(config, synthetic, tmp_path / "resumed", stage)
    record_again, training_again = evaluate(config, synthetic, tmp_path / "resumed")
    assert (record_again.correct, training_again.history) == (record.correct, training.history)
    assert training_again.resumed == (stage == method)
    assert not list(tmp_path.rglob("*checkpoint*"))


def test_a_damaged_checkpoint_starts_the_trial_again(synthetic, tmp_path):
    checkpoint = interrupted(tiny(), synthetic, tmp_path / "damaged", "protonet")
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    _, training = evaluate(tiny(), synthetic, tmp_path / "damaged")
    assert training.history == evaluate(tiny(), synthetic, tmp_path / "whole")[1].history


def test_the_test_scores_the_best_checkpoint_and_logs_its_step(synthetic, tmp_path, monkeypatch):
    def tested(folder, steps):
        scores = iter([40, 70, 60, 50, 0])
        monkeypatch.setattr("trainers.training.trainer.accuracy", lambda *_: next(scores))
        config = tiny(train_episodes=steps, lr=0.05, test_episodes=50)
        return evaluate(config, synthetic, tmp_path / folder)[0]

    past_the_peak, at_the_peak, before = tested("a", 8), tested("b", 4), tested("c", 2)
    assert past_the_peak.best_step == 4
    assert past_the_peak.correct == at_the_peak.correct != before.correct


def test_validation_accuracy_is_that_of_the_evaluations_own_scoring(synthetic, tmp_path):
    usual, training = evaluate(tiny("incopon", val_episodes=200), synthetic, tmp_path)
    config = tiny("incopon", val_episodes=200, support_parts="detected")
    detected, _ = evaluate(config, synthetic, tmp_path)
    assert detected.trial_id == usual.trial_id
    assert training.val_accuracy == usual.val_accuracy != detected.val_accuracy


def test_training_reads_no_novel_image(synthetic, tmp_path, monkeypatch):
    read, fetch = set(), Loader._fetch
    monkeypatch.setattr(Loader, "_fetch", lambda self, n: read.update(n) or fetch(self, n))
    for config in (tiny("fewxat", reward="paper", num_steps=2), tiny("incopon")):
        trial = Evaluation(config, synthetic.fingerprint).trial
        Trainer(synthetic, Storage(tmp_path), CPU).train(trial)
    splits = {each.split for each in synthetic.classes if read & set(each.images)}
    assert splits == {"base", "validation"}


@pytest.mark.parametrize("method", ["protonet", "fewxat", "incopon"])
def test_divergence_is_an_error_and_not_a_figure(synthetic, tmp_path, method):
    with pytest.raises(Diverged, match="lower lr"):
        evaluate(tiny(method, lr=1e30), synthetic, tmp_path)


def test_a_model_of_another_method_or_a_newer_format_is_refused(synthetic, tmp_path):
    evaluate(tiny("centre_patches"), synthetic, tmp_path)
    (path,) = tmp_path.rglob("model.pt")
    with pytest.raises(Refusal, match="holds a centre_patches model"):
        load_model(path, tiny("random_patches"))
    torch.save(torch.load(path) | {"format": 99}, path)
    with pytest.raises(Refusal, match="format 99"):
        load_model(path)


def test_a_checkpoint_of_another_method_is_refused(synthetic, tmp_path):
    # These two have the same weights by name and shape.
    checkpoint = interrupted(tiny("centre_patches"), synthetic, tmp_path, "centre_patches")
    other = Storage(tmp_path).checkpoint(
        Evaluation(tiny("random_patches"), synthetic.fingerprint).trial
    )
    other.parent.mkdir()
    checkpoint.rename(other)
    with pytest.raises(Refusal, match="checkpoint of centre_patches, not of random_patches"):
        evaluate(tiny("random_patches"), synthetic, tmp_path)


def test_a_timed_trial_is_never_resumed_and_never_unwatched(synthetic, tmp_path):
    def stop(trial, point):
        if point["step"] == 3:
            raise KeyboardInterrupt

    trial = Evaluation(tiny(timed="yes"), synthetic.fingerprint).trial
    watched = Trainer(synthetic, Storage(tmp_path), CPU, alone=nullcontext)
    with pytest.raises(KeyboardInterrupt):
        replace(watched, report=stop).train(trial)
    with pytest.raises(Refusal, match="timed=yes is for sweeps"):
        Trainer(synthetic, Storage(tmp_path), CPU).train(trial)
    assert not watched.train(trial).resumed


def test_the_command_ends_with_a_line_of_json(tmp_path):
    write_cub(tmp_path / "my data")
    options = ["method=incopon", *TINY_FLAGS[1::2]]
    result = json.loads(train(tmp_path, "--data", "my data", "--out", "out", *options).stdout)
    assert {"trial_id", "accuracy", "ci95", "train_seconds", "test_seconds"} <= result.keys()
    assert (result["dataset"], result["budget"], result["shots"]) == ("cub", "quick", 2)
    assert load_model(tmp_path / result["model"]).config.method == "incopon"


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("shot=1", "Did you mean 'shots'"),
        ("shots", "Expected KEY=VALUE"),
        ("shots=1.5", "whole number"),
        ("lr=0,001", "such as 0.5 or 1e-3"),
        ("lr=nan", "such as 0.5 or 1e-3"),
        ("ways=1", "at least 2"),
        ("backbone=resnet", "Did you mean 'resnet10' or 'resnet12' or 'resnet18'?"),
        ("alpha=1", "option of fewxat"),
        ("dataset=cub", "cub was not found"),
    ],
)
def test_the_command_refuses_bad_input(tmp_path, argument, message):
    assert message in train(tmp_path, argument, status=2).stderr
    assert not list(tmp_path.iterdir())
