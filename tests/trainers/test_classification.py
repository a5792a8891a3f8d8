"""task=classification: the same classes split by image, trained in epochs."""

import numpy as np
import pytest

from tests.helpers import CPU, tiny, write_cub
from tests.trials import evaluate
from trainers.data.catalog import SPLITS
from trainers.data.datasets import check_fit, open_dataset
from trainers.data.labelled import split_by_image
from trainers.data.loader import Loader
from trainers.errors import Refusal
from trainers.models import load_model
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.trainer import Trainer


def test_the_splits_share_every_class_and_no_image(synthetic):
    splits = [split_by_image(synthetic, split) for split in SPLITS]
    assert sorted(np.concatenate([each.images for each in splits])) == list(range(synthetic.size))
    assert [set(np.bincount(each.labels)) for each in splits] == [{21}, {3}, {6}]
    assert all((each.images // 30 == each.labels).all() for each in splits)


def test_an_epoch_has_every_training_image_once(synthetic):
    loader = Loader(synthetic, tiny(task="classification", batch_size=50), CPU)
    assert sorted(np.concatenate(loader.epoch(np.random.default_rng(0)))) == list(range(96 * 21))


@pytest.mark.parametrize("method", ["protonet", "fewxat"])
def test_it_learns_without_reading_a_test_image(tmp_path, monkeypatch, method):
    write_cub(tmp_path, numbers=range(1, 5), images=30)
    catalog, read, fetch = open_dataset("cub", tmp_path), set(), Loader._fetch
    monkeypatch.setattr(Loader, "_fetch", lambda self, n: read.update(n) or fetch(self, n))
    config = tiny(
        method, task="classification", epochs=20, batch_size=12, lr=3e-3, min_crop=0.8, width=16
    )
    trial = Evaluation(config, catalog.fingerprint).trial
    Trainer(catalog, Storage(tmp_path), CPU).train(trial)
    assert read == set(range(120)) - set(split_by_image(catalog, "novel").images)
    record, training = evaluate(config, catalog, tmp_path)
    assert (len(record.correct), training.history[-1]["step"]) == (24, 20)
    assert record.accuracy > 50
    assert load_model(Storage(tmp_path).model(trial)).class_names[3] == "004.Creature"


def test_a_class_needs_three_images(tmp_path):
    write_cub(tmp_path, numbers=[1, 2], images={1: 3, 2: 2})
    with pytest.raises(Refusal, match=r"'002.Creature' has 2 images.*needs 3"):
        check_fit(open_dataset("cub", tmp_path), tiny(task="classification"))
