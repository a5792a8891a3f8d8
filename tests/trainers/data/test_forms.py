"""Each benchmark is found in the forms that people have, and downloads from a loopback server."""

import functools
import hashlib
import pickle
import shutil
import struct
import tarfile
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from tests.helpers import sweep, tiny, write_cub
from tests.trials import evaluate
from trainers.data import datasets
from trainers.data.benchmarks.kinds import DATASETS
from trainers.data.catalog import SPLITS
from trainers.data.datasets import check_fit, open_dataset, open_datasets
from trainers.data.photos.class_folders import shipped_splits
from trainers.errors import Refusal

IMAGES = 4


def some_classes(dataset):
    splits = shipped_splits(dataset)
    return [name for split in SPLITS for name in [c for c in splits if splits[c] == split][:2]]


def pixels(name, index):
    return np.random.default_rng([*name.encode(), index]).integers(0, 256, (32, 32, 3), np.uint8)


def write_classes(root, names, place="{name}", images=IMAGES):
    for name in names:
        for index in range(images):
            half = ("train", "test")[index % 2]
            path = root / place.format(name=name, half=half) / f"{name}_{index:03}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels(name, index)).save(path)


class Python2Pickler(pickle._Pickler):
    """Writes text and bytes as Python 2's str, as in the official files."""

    def save(self, value, save_persistent_id=True):
        if not isinstance(value, str | bytes):
            return super().save(value, save_persistent_id)
        data = value.encode() if isinstance(value, str) else value
        return self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)


def write_official_cifar(data):
    root, names = data / "cifar-100-python", sorted(shipped_splits("cifar_fs"))
    root.mkdir(parents=True)
    files = {"meta": {"fine_label_names": names}}
    for part, indices in (("train", range(IMAGES - 1)), ("test", [IMAGES - 1])):
        images = [(name, index) for index in indices for name in reversed(names)]
        files[part] = {
            "data": np.stack([pixels(*each).transpose(2, 0, 1).ravel() for each in images]),
            "fine_labels": [names.index(name) for name, _ in images],
        }
    for name, content in files.items():
        with (root / name).open("wb") as stream:
            Python2Pickler(stream, protocol=2).dump(content)
        (root / name).write_bytes((root / name).read_bytes().replace(b"numpy._core", b"numpy.core"))
    return root


LAYOUTS = ["{name}", "{half}/{name}", "images/{name}", "images/{half}/{name}", "Train/{name}"]


@pytest.mark.parametrize(
    ("dataset", "folders"),
    [
        ("cifar_fs", ["cifar100", "CIFAR-100", "cifar-fs", "cifar100/CIFAR_100"]),
        ("fc100", ["cifar100", "FC100"]),
        ("mini_imagenet", ["mini-imagenet", "miniImageNet", "imagenet/train"]),
        ("imagenet10", ["imagenet-10", "ImageNet10", "ILSVRC/Data/CLS-LOC/train"]),
        ("imagenet_dogs", ["imagenet_dogs", "ILSVRC2012/train"]),
        ("cub", ["cub", "CUB_200_2011/CUB_200_2011"]),
    ],
)
def test_every_layout_of_class_folders_is_the_same_data(tmp_path, dataset, folders):
    names = [f"{n:03}.Bird" for n in range(1, 9)] if dataset == "cub" else some_classes(dataset)
    names += ["train"] if dataset in ("cifar_fs", "fc100") else []
    places = [f"{folders[0]}/{layout}" for layout in LAYOUTS] + [f"{f}/{{name}}" for f in folders]
    catalogs = []
    for number, place in enumerate(places):
        write_classes(tmp_path / str(number), [*names, "__MACOSX", "n99999999"], place)
        catalogs.append(open_dataset(dataset, tmp_path / str(number)))
    catalogs.append(open_dataset(dataset, tmp_path / "0" / folders[0]))
    assert len({each.fingerprint for each in catalogs}) == 1
    assert catalogs[0].size == IMAGES * len(names)
    task = {} if DATASETS[dataset].few_shot else {"task": "classification", "epochs": 1}
    check_fit(catalogs[0], config := tiny(dataset=dataset, **task))
    assert evaluate(config, catalogs[0], tmp_path / "trials")[0].correct


def test_mini_imagenets_lists_and_class_folders_are_the_same_data(tmp_path):
    names, root = some_classes("mini_imagenet"), tmp_path / "lists" / "mini-imagenet"
    write_classes(tmp_path / "mini-imagenet", names)
    write_classes(root, names, "images")
    for listing, labels in (("train", names[:2]), ("val", names[2:4]), ("test", names[4:])):
        lines = [f"{label}_{index:03}.png,{label}" for label in labels for index in range(IMAGES)]
        (root / f"{listing}.csv").write_text("\n".join(["filename,label", *lines]))
    first, second = (open_dataset("mini_imagenet", data) for data in (tmp_path, root.parent))
    assert (first.fingerprint, first.caveat) == (second.fingerprint, second.caveat)


def test_lists_that_name_files_in_class_folders_decide_the_split(tmp_path):
    names, root = some_classes("mini_imagenet")[::-1], tmp_path / "mini-imagenet"
    write_classes(root, names, "images/{name}")
    for listing, labels in (("train", names[:2]), ("val", names[2:4]), ("test", names[4:])):
        lines = [f"{label}/{label}_000.png,{label}" for label in labels]
        (root / f"{listing}.csv").write_text("\n".join(["filename,label", *lines]))
    catalog = open_dataset("mini_imagenet", tmp_path)
    assert (catalog.size, {each.name for each in catalog.split("base")}) == (6, set(names[:2]))


def test_split_folders_copied_out_of_a_whole_one_add_no_image(tmp_path):
    names, root = some_classes("imagenet10"), tmp_path / "imagenet10"
    write_classes(root, names, "images/{name}")
    whole = open_dataset("imagenet10", tmp_path).fingerprint
    write_classes(root, names, "{half}/{name}")
    assert open_dataset("imagenet10", tmp_path).fingerprint == whole


def test_a_bare_train_folder_is_imagenets_only_if_it_has_every_class(tmp_path):
    names = list(shipped_splits("imagenet10"))
    write_classes(tmp_path / "train", names[1:])
    with pytest.raises(Refusal, match="imagenet10 was not found"):
        open_dataset("imagenet10", tmp_path)
    write_classes(tmp_path / "train", names[:1])
    assert [open_dataset("imagenet10", d).size for d in (tmp_path, tmp_path / "train")] == [40, 40]


def test_mini_imagenet_cut_from_imagenet_says_so(tmp_path):
    write_classes(tmp_path / "imagenet" / "train", some_classes("mini_imagenet")[:1], images=603)
    catalog = open_dataset("mini_imagenet", tmp_path)
    assert (catalog.size, "not the published choice" in catalog.caveat) == (600, True)


def test_the_imagenet_subsets_are_for_classification(tmp_path):
    write_classes(tmp_path / "imagenet10", some_classes("imagenet10"))
    with pytest.raises(Refusal, match="task=classification"):
        check_fit(open_dataset("imagenet10", tmp_path), tiny())


@pytest.mark.parametrize(("name", "classes"), [("cifar_fs", [64, 16, 20]), ("fc100", [60, 20, 20])])
def test_the_official_cifar_archive_merges_train_and_test(tmp_path, name, classes):
    write_official_cifar(tmp_path)
    catalog = open_dataset(name, tmp_path)
    assert [len(catalog.split(split)) for split in SPLITS] == classes
    for each in catalog.classes[::9]:
        read = [catalog.read(index)[0] for index in each.images]
        assert np.array_equal(read, [pixels(each.name, index) for index in range(IMAGES)])
    assert evaluate(tiny(dataset=name), catalog, tmp_path / "trials")[0].correct


def test_a_cifar_file_that_is_cut_short_or_holds_other_things_is_refused(tmp_path):
    train = write_official_cifar(tmp_path) / "train"
    images = np.zeros((1, 3072), np.uint8)
    wrong = (tmp_path, images.astype(np.int64), images[:, :1024], images.repeat(2, axis=0))
    pickles = [pickle.dumps({"data": each, "fine_labels": [0]}, protocol=2) for each in wrong]
    for content in (train.read_bytes()[:5000], *pickles, b"<html>"):
        train.write_bytes(content)
        with pytest.raises(Refusal, match=r"train is not the official CIFAR-100 file"):
            open_dataset("cifar_fs", tmp_path)


@pytest.mark.parametrize(
    ("dataset", "file"),
    [
        ("mini_imagenet", "mini-imagenet-cache-train.pkl"),
        ("mini_imagenet", "miniImageNet/miniImageNet_category_split_val.pickle"),
        ("cifar_fs", "CIFAR_FS/CIFAR_FS_train.pickle"),
    ],
)
def test_a_pickled_copy_is_refused_with_a_supported_form(tmp_path, server, dataset, file):
    (tmp_path / "data" / file).parent.mkdir(parents=True)
    (tmp_path / "data" / file).write_bytes(pickle.dumps({}))
    with pytest.raises(Refusal, match=r"pickled copy.*a folder of images for each class"):
        open_datasets([dataset], tmp_path / "data", fetch=True)
    assert not server.requests


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mirror with small stand-ins for the archives, whose checksums replace the real ones."""
    served, requests = tmp_path / "served", []
    for names, root in (
        (["cub"], write_cub(served)),
        (["cifar_fs", "fc100"], write_official_cifar(served)),
    ):
        path = served / DATASETS[names[0]].archive.file_name
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            archive.add(root, root.name)
        for name in names:
            archive = replace(
                DATASETS[name].archive, md5=hashlib.md5(path.read_bytes()).hexdigest()
            )
            monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], archive=archive))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("FEWSHOT_MIRROR", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        http.folder, http.requests = served, requests
        yield http
        http.shutdown()


def test_each_archive_downloads_once_with_a_progress_bar(tmp_path, server, capsys):
    names, data = ["cub", "cifar_fs", "fc100"], tmp_path / "data"
    for _ in range(2):
        catalogs = open_datasets(names, data, fetch=True)
    assert server.requests == ["/CUB_200_2011.tgz", "/cifar-100-python.tar.gz"]
    assert capsys.readouterr().err.count("100%") == 2
    assert {path.name for path in data.iterdir()} == {"CUB_200_2011", "cifar-100-python"}
    for name in names:
        assert catalogs[name].fingerprint == open_dataset(name, server.folder).fingerprint


@pytest.mark.parametrize("where", ["served", "data"])
@pytest.mark.parametrize("spoil", [lambda whole: whole[:9000], lambda _: b"<html>Sign in</html>"])
def test_a_bad_archive_is_named_and_works_once_replaced(tmp_path, server, where, spoil):
    whole, data = (server.folder / "CUB_200_2011.tgz").read_bytes(), tmp_path / "data"
    data.mkdir()
    (path := tmp_path / where / "CUB_200_2011.tgz").write_bytes(spoil(whole))
    with pytest.raises(Refusal, match=r"CUB_200_2011.tgz is not the official archive"):
        open_datasets(["cub"], data, fetch=True)
    assert set(data.iterdir()) <= {path}
    path.write_bytes(whole)
    assert open_datasets(["cub"], data, fetch=True)["cub"].size == 48
    assert bool(server.requests) == (where == "served")


def test_a_read_only_data_folder_downloads_to_the_cache(tmp_path, server, monkeypatch):
    # Permission bits do not stop root, as whom tests may run.
    monkeypatch.setattr(datasets, "is_writable", lambda folder: False)
    assert open_datasets(["cub"], tmp_path / "data", fetch=True)["cub"].size == 48
    assert open_dataset("cub", tmp_path / "data").size == 48
    assert not (tmp_path / "data").exists()


def test_nothing_downloads_while_another_set_is_missing(tmp_path, server):
    with pytest.raises(Refusal, match=r"(?s)^imagenet10 was not found.*--only dataset=cub,fc100$"):
        open_datasets(["cub", "imagenet10", "fc100"], tmp_path / "data", fetch=True)
    assert not server.requests


def test_the_command_downloads_unless_it_is_a_dry_run(tmp_path, server):
    shutil.rmtree(server.folder)
    command, env = ["incopon-table2", "--data", "data"], {"FEWSHOT_DOWNLOAD": ""}
    for flag in ("--dry-run", "--no-download"):
        assert "--download fetches it" in sweep(tmp_path, *command, flag, status=2, env=env).stderr
    assert not server.requests
    assert (
        "CUB_200_2011.tgz failed: HTTP Error 404"
        in sweep(tmp_path, *command, status=2, env=env).stderr
    )
