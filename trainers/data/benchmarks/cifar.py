"""CIFAR-FS and FC100: two splits of CIFAR-100's classes, over its train and test images."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainers.common.digests import digest
from trainers.data.benchmarks.number_pickles import read_numbers
from trainers.data.benchmarks.splits import open_class_folders
from trainers.data.catalog import Catalog
from trainers.data.photos.class_folders import shipped_splits
from trainers.errors import Refusal

SIDE = 32
OFFICIAL = "the official CIFAR-100 file"
REMEDY = "Unpack cifar-100-python.tar.gz again."


def _read(path: Path, *keys: str) -> list[Any]:
    return read_numbers(path, keys, OFFICIAL, REMEDY)


def _images_and_labels(path: Path) -> list[Any]:
    rows, labels = _read(path, "data", "fine_labels")
    if np.asarray(rows).dtype != np.uint8 or np.shape(rows) != (np.size(labels), 3 * SIDE**2):
        raise Refusal(f"{path} is not {OFFICIAL}: each label needs an image of bytes. {REMEDY}")
    return [rows, labels]


class OfficialCifar(Catalog):
    def __init__(self, name: str, root: Path) -> None:
        (names,) = _read(root / "meta", "fine_label_names")
        rows, labels = zip(*(_images_and_labels(root / x) for x in ("train", "test")), strict=True)
        label_of, splits = np.array(names)[np.concatenate(labels)], shipped_splits(name)
        members = {each: np.flatnonzero(label_of == each) for each in sorted(splits)}
        order = np.concatenate(list(members.values()))
        self.pixels = np.concatenate(rows)[order].reshape(-1, 3, SIDE, SIDE)
        super().__init__(name, [(c, splits[c], len(n)) for c, n in members.items() if len(n)])

    @cached_property
    def fingerprint(self) -> str:
        classes = [(each.name, each.split, len(each.images)) for each in self.classes]
        return digest([classes, hashlib.sha256(self.pixels.data).hexdigest()])

    def read(self, index: int) -> tuple[Image.Image, NDArray[np.float32]]:
        return Image.fromarray(self.pixels[index].transpose(1, 2, 0)), np.empty((0, 2), np.float32)


def open_cifar(name: str, root: Path) -> Catalog | None:
    if (root / "meta").is_file():
        return OfficialCifar(name, root)
    return open_class_folders(name, root, siblings=("cifar_fs", "fc100"))
