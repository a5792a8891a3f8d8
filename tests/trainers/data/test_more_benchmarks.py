"""tieredImageNet's forms, and a user's folder with a split file."""

import os
import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.helpers import tiny, write_own
from tests.trials import evaluate
from trainers.data.datasets import open_dataset
from trainers.data.decoded import decoded
from trainers.data.photos.class_folders import shipped_splits
from trainers.errors import Refusal


def write_arrays(data, save=np.savez, form=list, protocol=2, images=4, side=12):
    """Every pixel holds its class's number. The classes are interleaved."""
    (root := data / "tiered-imagenet").mkdir(parents=True)
    for split, prefix in enumerate(("train", "val", "test")):
        labels = np.tile([2 * split + 1, 2 * split], images)
        pixels = np.tile(labels.astype(np.uint8)[:, None, None, None], (1, side, side, 3))
        save(root / f"{prefix}_images.npz", images=pixels)
        (root / f"{prefix}_labels.pkl").write_bytes(
            pickle.dumps({"labels": form(labels)}, protocol)
        )
    return root


def test_the_shipped_split_has_the_published_sizes():
    sizes = Counter(shipped_splits("tiered_imagenet").values())
    assert sizes == {"base": 351, "validation": 97, "novel": 160}


def test_every_form_of_the_arrays_is_the_same_data(tmp_path):
    forms = [
        (np.savez, list, 2),
        (np.savez_compressed, np.array, 4),
        (np.savez, np.ndarray.tolist, 0),
    ]
    fingerprints = set()
    for number, form in enumerate(forms):
        write_arrays(tmp_path / str(number), *form)
        catalog = open_dataset("tiered_imagenet", tmp_path / str(number))
        seen = [np.asarray(catalog.read(index)[0]).mean() for index in range(catalog.size)]
        assert seen == np.arange(6).repeat(4).tolist()
        assert [each.split for each in catalog.classes[::2]] == ["base", "validation", "novel"]
        fingerprints.add(catalog.fingerprint)
    assert len(fingerprints) == 1
    assert len(evaluate(tiny(dataset=catalog.name), catalog, tmp_path / "trials")[0].correct) == 6


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_arrays_are_never_all_in_memory(save, tmp_path):
    write_arrays(tmp_path, save, images=150 + (save is np.savez), side=84)
    tracemalloc.start()
    try:
        pixels = decoded(open_dataset("tiered_imagenet", tmp_path), 84).pixels
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pixels[-1].mean() == 5
    # A third of them is one split.
    assert peak < pixels.nbytes / 6


class Runs:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("val_labels.pkl", pickle.dumps({"labels": Runs()}), "it asks for .*getcwd"),
        ("val_labels.pkl", pickle.dumps({"labels": [1, 2]}), "2 labels for 8 images"),
        ("test_images.npz", b"PK cut short", "test_images.npz is not an array of images"),
    ],
)
def test_a_damaged_copy_is_named(tmp_path, name, content, message):
    (write_arrays(tmp_path) / name).write_bytes(content)
    with pytest.raises(Refusal, match=message):
        open_dataset("tiered_imagenet", tmp_path)


@pytest.mark.parametrize("above", ["tiered_imagenet/test", "tieredImageNet", "imagenet/train"])
def test_class_folders_take_the_published_split(tmp_path, above):
    for name in ("n01530575", "n02099267", "n01440764", "n01518878"):
        (tmp_path / above / name).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / above / name / "0.jpg")
    found = {each.name: each.split for each in open_dataset("tiered_imagenet", tmp_path).classes}
    assert found == {"n01530575": "base", "n02099267": "validation", "n01440764": "novel"}


@pytest.fixture
def cars(tmp_path):
    """As such sets come: every class has images in train/ and in test/."""
    for folder in ("train", "test"):
        write_own(tmp_path / "cars" / folder, ["Audi", "BMW, M3", "Citroën", "Dacia"], 1, 0)
    return tmp_path / "cars"


@pytest.mark.parametrize(
    "text",
    [
        'class,split\nAudi,novel\n"BMW, M3",base\nCitroën,validation\n',
        "\ufeffSplit;Label\r\nTest;audi \r\ntrain;BMW, M3\r\n\r\nVAL;Citroe\u0308n",
    ],
)
def test_a_split_file_decides_the_classes_and_their_splits(cars, text):
    (cars / "splits.csv").write_text(text, encoding="utf-8", newline="")
    catalog = open_dataset(str(cars), cars)
    found = [(each.name, each.split, len(each.images)) for each in catalog.classes]
    assert found == [("Audi", "novel", 2), ("BMW, M3", "base", 2), ("Citroën", "validation", 2)]
    assert (catalog.class_leak, catalog.caveat) == ("", "split by its splits.csv")
    assert "leaves out 1 of the classes, such as 'Dacia'" in " ".join(catalog.review())


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("Adui,base", "line 2: Unknown class 'Adui'. Did you mean 'Audi'"),
        ("Audi,nobel", "line 2: Unknown split 'nobel'. Did you mean 'novel'"),
        ("Audi,base\nAudi,novel", "line 3: 'Audi' is already in base"),
        ("", "it lists no class"),
    ],
)
def test_a_faulty_split_file_is_refused(cars, lines, message):
    (cars / "splits.csv").write_text(f"class,split\n{lines}")
    with pytest.raises(Refusal, match=message):
        open_dataset(str(cars), cars)


@pytest.mark.parametrize(
    "text",
    [
        "image,split\nAudi/0.png,train",
        "id,label,split\n1,0,train\n2,0,train\n3,0,test",
        "image,label,split\n0.png,Audi,train\n1.png,Audi,test",
    ],
)
def test_a_split_file_of_images_changes_nothing(cars, text):
    before = open_dataset(str(cars), cars).fingerprint
    (cars / "splits.csv").write_text(text)
    catalog = open_dataset(str(cars), cars)
    assert catalog.fingerprint == before
    assert "no split by class is read" in " ".join(catalog.review())
