"""miniImageNet, with the split of Ravi and Larochelle, 2017."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from trainers.data.benchmarks.splits import OWN_SPLIT, agree, photos_with, split_classes
from trainers.data.catalog import SPLITS, Split
from trainers.data.photos.class_folders import shipped_splits
from trainers.data.photos.csv_table import naming, read_table
from trainers.data.photos.photo_catalog import PhotoClass, Photos
from trainers.errors import Refusal

LISTS: dict[Split, str] = {"base": "train.csv", "validation": "val.csv", "novel": "test.csv"}
IMAGES_A_CLASS = 600
COLUMNS = {"filename": ["filename"], "label": ["label"]}


def _files_by_class(listing: Path) -> dict[str, set[str]]:
    files = defaultdict(set)
    with naming(listing):
        for line, row in read_table(listing, COLUMNS).rows:
            if not (row["filename"] and row["label"]):
                raise Refusal(f"line {line} needs both a filename and a label.")
            files[row["label"]].add(row["filename"])
    return files


def _open_class_folders(name: str, root: Path) -> Photos | None:
    classes, caveat = split_classes(name, root)
    classes.sort(key=lambda each: SPLITS.index(each.split))
    photos = photos_with(
        caveat, name, [replace(x, files=x.files[:IMAGES_A_CLASS]) for x in classes]
    )
    if photos and any(len(each.files) > IMAGES_A_CLASS for each in classes):
        photos.add_caveat(
            f"the first {IMAGES_A_CLASS} images of each class, not the published choice"
        )
    return photos


def open_mini_imagenet(name: str, root: Path) -> Photos | None:
    if not (root / LISTS["base"]).exists():
        return _open_class_folders(name, root)
    listed = (file for files in _files_by_class(root / LISTS["base"]).values() for file in files)
    if any((root / "images" / file).exists() for file in listed):
        return _open_lists(name, root)
    # Some copies keep the lists beside class folders, where they name no file.
    return _open_class_folders(name, root) or _open_lists(name, root)


def _open_lists(name: str, root: Path) -> Photos:
    classes: dict[str, PhotoClass] = {}
    for split, listing in LISTS.items():
        for label, files in sorted(_files_by_class(root / listing).items()):
            if label in classes:
                raise Refusal(
                    f"{root}: class {label} is in both {LISTS[classes[label].split]} and "
                    f"{listing}. A class belongs to one split."
                )
            classes[label] = PhotoClass(label, split, [root / "images" / f for f in sorted(files)])
    photos = Photos(name, list(classes.values()))
    if not agree({label: each.split for label, each in classes.items()}, shipped_splits(name)):
        photos.add_caveat(OWN_SPLIT)
    return photos
