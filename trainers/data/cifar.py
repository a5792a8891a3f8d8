"""CIFAR-FS and FC100: two splits of CIFAR-100's classes, read from one folder a class."""

import csv
from pathlib import Path
from typing import cast

import search_spaces
from trainers.data.catalog import Split
from trainers.data.photos import PhotoClass, Photos, images_in


def open_cifar(name: str, root: Path) -> Photos:
    with (search_spaces.ROOT / "splits" / f"{name}.csv").open(encoding="utf-8") as stream:
        splits = {row["class"]: cast(Split, row["split"]) for row in csv.DictReader(stream)}
    present = sorted(label for label in splits if (root / label).is_dir())
    return Photos(name, [PhotoClass(c, splits[c], images_in(root / c)) for c in present])
