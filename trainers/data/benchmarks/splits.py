"""Which split each of a benchmark's classes is in: as published, or as its folders have it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from trainers.data.catalog import Split
from trainers.data.photos.class_folders import (
    SPLIT_FOLDERS,
    class_folders,
    listed_classes,
    plain_name,
    shipped_splits,
)
from trainers.data.photos.photo_catalog import PhotoClass, Photos

OWN_SPLIT = "a split of its own, not the published one"


def splits_on_disk(root: Path) -> dict[str, Split]:
    """Empty unless its split folders hold different classes, and so are a split by class."""
    found: dict[str, Split] = {}
    for label, folders in class_folders(root).items():
        above = (plain_name(x) for each in folders for x in each.relative_to(root).parts[:-1])
        for split in {SPLIT_FOLDERS[name] for name in above if name in SPLIT_FOLDERS}:
            if found.setdefault(label, split) != split:
                return {}
    return found if len(set(found.values())) > 1 else {}


def agree(splits: Mapping[str, Split], published: Mapping[str, Split]) -> bool:
    return all(published.get(label, split) == split for label, split in splits.items())


def resplit(classes: list[PhotoClass], splits: Mapping[str, Split]) -> list[PhotoClass]:
    """Without the classes that `splits` does not place."""
    return [replace(each, split=splits[each.name]) for each in classes if each.name in splits]


def split_classes(
    name: str, root: Path, siblings: Iterable[str] = ()
) -> tuple[list[PhotoClass], str]:
    """Class folders in the split that their user means, and a caveat if that is not published.

    Folders in the split of a sibling, a benchmark on the same images, serve this one too.
    """
    classes, on_disk = listed_classes(name, root), splits_on_disk(root)
    if any(agree(on_disk, shipped_splits(each)) for each in (name, *siblings)):
        return classes, ""
    return resplit(classes, on_disk), OWN_SPLIT


def photos_with(caveat: str, name: str, classes: list[PhotoClass]) -> Photos | None:
    if not classes:
        return None
    photos = Photos(name, classes)
    photos.add_caveat(caveat)
    return photos


def open_class_folders(name: str, root: Path, siblings: Iterable[str] = ()) -> Photos | None:
    classes, caveat = split_classes(name, root, siblings)
    return photos_with(caveat, name, classes)
