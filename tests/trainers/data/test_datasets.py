import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers import REAL_DATA, ROOT, tiny, write_cub, write_mini_imagenet
from tests.trials import evaluate
from trainers.common.cache import cache_root
from trainers.data.catalog import SPLITS
from trainers.data.datasets import check_fit, open_dataset
from trainers.data.decoded import decoded
from trainers.data.episodes import fixed_episodes, sample_episode
from trainers.errors import Refusal


def test_a_class_with_too_few_images_is_refused_with_both_counts(tmp_path):
    write_cub(tmp_path, images={number: 7 if number == 6 else 21 for number in range(1, 9)})
    with pytest.raises(Refusal, match=r"validation class '006.Creature' has 7 images.* needs 21"):
        check_fit(open_dataset("cub", tmp_path), tiny(shots=5, queries=16))


def test_novel_classes_are_held_to_the_test_queries(synthetic):
    with pytest.raises(Refusal, match=r"novel class .* has 30 images.*test_queries=29 needs 31"):
        check_fit(synthetic, tiny(test_queries=29))


def test_too_few_classes_are_refused_with_both_counts(tmp_path):
    write_cub(tmp_path)
    with pytest.raises(Refusal, match="base split has 4 classes, and ways=5 needs 5"):
        check_fit(open_dataset("cub", tmp_path), tiny(ways=5))


def test_empty_folders_are_refused(tmp_path):
    (tmp_path / "CUB_200_2011").mkdir()
    with pytest.raises(Refusal, match=r"cub was not found.*images.txt is missing"):
        open_dataset("cub", tmp_path)
    for name in ("apple", "bear"):
        (tmp_path / "cifar100" / name).mkdir(parents=True)
    with pytest.raises(Refusal, match=r"base class 'apple' has 0 images.* needs 4"):
        check_fit(open_dataset("cifar_fs", tmp_path), tiny())


def test_sparse_class_ids_and_as_many_classes_as_ways_train(tmp_path):
    write_cub(tmp_path, numbers=[3, 7, 42, 199, 6, 8, 200])
    catalog = open_dataset("cub", tmp_path)
    assert [[c.name[:3] for c in catalog.split(split)] for split in SPLITS] == [
        ["003", "007", "199"],
        ["006", "042"],
        ["008", "200"],
    ]
    record, _ = evaluate(tiny(dataset="cub"), catalog, tmp_path / "trials")
    assert len(record.correct) == 6
    assert len(np.unique(fixed_episodes(catalog, "novel", 10, 2, 4), axis=0)) == 10


@pytest.mark.parametrize("split", SPLITS)
def test_an_episode_has_distinct_images_of_distinct_classes_of_its_split(synthetic, split):
    rng, classes = np.random.default_rng(0), synthetic.split(split)
    class_of = {image: each.name for each in classes for image in each.images}
    for _ in range(100):
        ways, images = rng.integers(2, 13), rng.integers(2, 31)
        episode = sample_episode(classes, ways, images, rng)
        assert len(np.unique(episode)) == ways * images
        assert len({(row, class_of[i]) for row in range(ways) for i in episode[row]}) == ways
        assert len({class_of[image] for image in episode[:, 0]}) == ways


@pytest.mark.parametrize("method", ["comet", "incopon"])
def test_concept_methods_need_parts(tmp_path, method):
    write_cub(tmp_path, parts=False)
    write_mini_imagenet(tmp_path)
    for name in ("cub", "mini_imagenet"):
        check_fit(open_dataset(name, tmp_path), tiny())
        with pytest.raises(Refusal, match=rf"{method} needs part.*{name}.*part_id x y visible"):
            check_fit(open_dataset(name, tmp_path), tiny(method))


@pytest.mark.parametrize("method", ["comet", "incopon"])
def test_hidden_outside_and_last_pixel_parts_train_to_finite_numbers(tmp_path, method):
    root = write_cub(tmp_path)
    awkward = ["127 127 1", "128 128 1", "500 20 1", "-3 20 1", "0 0 1"]
    lines = [
        f"{image} {part} {where if image % 2 else '0 0 0'}"
        for image in range(1, 49)
        for part, where in enumerate(awkward, start=1)
    ]
    (root / "parts" / "part_locs.txt").write_text("\n".join(lines))
    catalog = open_dataset("cub", tmp_path)
    hidden = np.isnan(decoded(catalog, 32).parts[:2, :, 0])
    assert hidden.tolist() == [[False, False, True, True, False], [True] * 5]
    _, training = evaluate(tiny(method, dataset="cub", min_crop=1), catalog, tmp_path / "trials")
    assert np.isfinite([value for point in training.history for value in point.values()]).all()


@pytest.mark.parametrize("change", [lambda x: x.resize((64, 64)), lambda x: x.crop((9, 9, 99, 99))])
def test_changed_images_at_the_same_path_are_other_data(tmp_path, change):
    root = write_cub(tmp_path)
    old = open_dataset("cub", tmp_path)
    old_pixels = np.array(decoded(old, 32).pixels)
    old_record, _ = evaluate(tiny(dataset="cub"), old, tmp_path / "trials")
    for path in root.rglob("*.jpg"):
        change(Image.open(path)).save(path)
    new = open_dataset("cub", tmp_path)
    new_record, _ = evaluate(tiny(dataset="cub"), new, tmp_path / "trials")
    assert not np.array_equal(decoded(new, 32).pixels, old_pixels)
    assert new_record.trial_id != old_record.trial_id


def test_the_fingerprint_follows_the_parts_and_not_the_location(tmp_path):
    root = write_cub(tmp_path / "here")
    fingerprint = open_dataset("cub", tmp_path / "here").fingerprint
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert open_dataset("cub", tmp_path / "there").fingerprint == fingerprint
    with (root / "parts" / "part_locs.txt").open("a") as locations:
        locations.write("1 1 3.5 4.5 1\n")
    assert open_dataset("cub", tmp_path / "here").fingerprint != fingerprint


def test_a_broken_image_is_named_and_leaves_no_cache(tmp_path):
    path = write_cub(tmp_path) / "images" / "003.Creature" / "2.jpg"
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    catalog = open_dataset("cub", tmp_path)
    with pytest.raises(Refusal, match=r"003.Creature.2.jpg"):
        decoded(catalog, 32)
    assert not list(cache_root().rglob(f"*{catalog.fingerprint}*.npy*"))
    path.unlink()
    with pytest.raises(Refusal, match=r"003.Creature.2.jpg"):
        decoded(open_dataset("cub", tmp_path), 32)
    path.write_bytes(whole)
    assert len(decoded(open_dataset("cub", tmp_path), 32).pixels) == 48


def test_lists_saved_on_windows_read_the_same(tmp_path):
    write_cub(tmp_path)
    write_mini_imagenet(tmp_path)
    clean = [open_dataset(name, tmp_path).fingerprint for name in ("cub", "mini_imagenet")]
    for path in [*tmp_path.rglob("*.txt"), *tmp_path.rglob("*.csv")]:
        path.write_text(path.read_text() + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert [open_dataset(name, tmp_path).fingerprint for name in ("cub", "mini_imagenet")] == clean


def test_a_class_in_two_splits_is_refused(tmp_path):
    root = write_mini_imagenet(tmp_path)
    shutil.copy(root / "train.csv", root / "test.csv")
    with pytest.raises(Refusal, match=r"n0 is in both train.csv and test.csv"):
        open_dataset("mini_imagenet", tmp_path)


@pytest.mark.parametrize(("name", "classes"), [("cifar_fs", [64, 16, 20]), ("fc100", [60, 20, 20])])
def test_the_shipped_splits_have_the_published_sizes(tmp_path, name, classes):
    for line in (ROOT / "search_spaces" / "splits" / "fc100.csv").read_text().split()[1:]:
        (tmp_path / "cifar100" / line.partition(",")[0]).mkdir(parents=True)
    assert [len(open_dataset(name, tmp_path).split(split)) for split in SPLITS] == classes


@pytest.mark.skipif(not REAL_DATA.exists(), reason="no real samples beside the checkout")
@pytest.mark.parametrize(
    ("name", "classes", "images", "parts"),
    [
        ("cub", [25, 13, 12], 2889, 15),
        pytest.param("mini_imagenet", [64, 16, 20], 10_000, 0, marks=pytest.mark.slow),
        pytest.param("cifar_fs", [64, 16, 20], 25_000, 0, marks=pytest.mark.slow),
        pytest.param("fc100", [60, 20, 20], 25_000, 0, marks=pytest.mark.slow),
    ],
)
def test_the_real_samples_open_and_train(tmp_path, name, classes, images, parts):
    catalog = open_dataset(name, REAL_DATA)
    assert [len(catalog.split(split)) for split in SPLITS] == classes
    assert (catalog.size, len(catalog.part_names)) == (images, parts)
    assert catalog.read(images - 1)[0].mode == "RGB"
    assert len(evaluate(tiny(dataset=name), catalog, tmp_path)[0].correct) == 6
