"""Which class each photo of a user's folder has, in any of the layouts that people use."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from trainers.common.words import counted
from trainers.data.catalog import SPLITS, Split
from trainers.data.photos.class_folders import SPLIT_FOLDERS, WRAPPERS, plain_name, subfolders
from trainers.data.photos.csv_table import plain
from trainers.data.photos.images import BINS, files_under, is_clutter, is_image
from trainers.data.photos.labels.label_table import Columns
from trainers.data.photos.labels.sources import FOLDERS, choose_labels
from trainers.data.photos.masks import without_masks
from trainers.data.photos.photo_catalog import images_in
from trainers.errors import Refusal

MARKS_FILES = ("parts.csv", "parts.json", "parts.xml")
OTHER_TABLES = ("parts.csv", "splits.csv")
SPLIT_NAME = re.compile(f"(.*?)({'|'.join(sorted(SPLIT_FOLDERS, key=len, reverse=True))})(.*)")
UNLABELLED = {"unlabeled", "unlabelled", "nolabel", "nolabels", "unsorted", "tolabel"}
# Alone in a split folder, these too hold photos that have no class.
NO_CLASS = {"images", "unknown", *UNLABELLED}
# For `group_by`, where any other word is a heading.
BY_FOLDERS = "folders"


@dataclass
class LabelledFolder:
    # By name. A class whose folder is empty has no photos.
    classes: dict[str, list[Path]] = field(default_factory=dict)
    # Of the photos that lie under a split folder.
    splits: dict[Path, Split] = field(default_factory=dict)
    marks: Path | None = None
    notices: list[str] = field(default_factory=list)
    # Where the classes came from, in words.
    source: str = FOLDERS
    # Of the photos that were declared to belong together, such as those of one camera.
    groups: dict[Path, str] = field(default_factory=dict)

    @property
    def photos(self) -> list[Path]:
        return [path for files in self.classes.values() for path in files]


def _folders_in(folder: Path) -> list[Path]:
    return [each for each in subfolders(folder) if not is_clutter(each.name)]


def _holds_classes(folder: Path) -> bool:
    return bool(_folders_in(folder)) and not images_in(folder)


def _class_name(folder: Path) -> str:
    # macOS spells an accent in two characters where others use one.
    return unicodedata.normalize("NFC", folder.name)


def _layers(root: Path) -> list[Path]:
    """It, and the folders in it that only wrap the rest."""
    folders, wrappers = _folders_in(root), {*WRAPPERS, plain_name(root.name)}
    if len(folders) == 1 and plain_name(folders[0].name) in wrappers and _holds_classes(folders[0]):
        return [root, *_layers(folders[0])]
    return [root]


def _split_folders(top: Path, photos: list[Path]) -> dict[Path, Split]:
    """Such as train/ and test/, or seg_train/ and seg_test/. One alone may well be a class."""
    filled = {top / path.relative_to(top).parts[0] for path in photos if top in path.parents}
    alike: dict[str, dict[Path, Split]] = defaultdict(dict)
    for folder in _folders_in(top):
        if found := SPLIT_NAME.fullmatch(plain_name(folder.name)):
            alike[f"{found[1]} {found[3]}"][folder] = SPLIT_FOLDERS[found[2]]
    exact = alike.pop(" ", {})
    if any(map(_holds_classes, exact)) or filled <= exact.keys():
        return exact
    # A class may be named base or novel, so only train and its companions count here.
    sets = (x for x in (exact, *alike.values()) if any("train" in y.name.lower() for y in x))
    return next((each for each in sets if len(set(each.values())) > 1), {})


def _named_folders(top: Path) -> dict[Path, str]:
    return {x: _class_name(x) for x in _folders_in(top) if plain_name(x.name) not in UNLABELLED}


def _class_folders(top: Path, splits: dict[Path, Split]) -> dict[Path, str]:
    if not splits:
        return _named_folders(top)
    found: dict[Path, str] = {}
    spellings: dict[str, str] = {}
    for folder in sorted(splits, key=lambda each: SPLITS.index(splits[each])):
        names = _named_folders(_layers(folder)[-1])
        if len(names) == 1 and plain_name(*names.values()) in {*NO_CLASS, plain_name(folder.name)}:
            continue
        found |= {each: spellings.get(plain(name), name) for each, name in names.items()}
        spellings = {plain(name): name for name in names.values()} | spellings
    return found


def _above(path: Path, folders: dict[Path, str] | dict[Path, Split]) -> Path | None:
    return next((each for each in path.parents if each in folders), None)


def may_hold_labels(file: Path) -> bool:
    name = file.name.lower()
    # Label Studio names its exports project-1-at-DATE.json.
    return (
        bool(re.fullmatch(r".*\.csv|(label|project-).*\.json", name)) and name not in OTHER_TABLES
    )


def _subfolder_groups(labels: dict[Path, str], tops: dict[Path, str]) -> dict[Path, str]:
    """By the first folder below its top. Namesakes in two classes, such as two cam1/, are one."""
    steps = {x: x.relative_to(top).parts for x in labels if (top := _above(x, tops))}
    return {path: plain(steps[path][0]) for path in steps if len(steps[path]) > 1}


def read_folder(
    root: Path, name: object = None, label_column: str | None = None, group_by: str | None = None
) -> LabelledFolder:
    try:
        return _read_folder(root, name or root, label_column, group_by)
    except OSError as error:
        raise Refusal(f"Cannot read {error.filename}: {error.strerror}.") from error


def _read_folder(
    root: Path, name: object, label_column: str | None, group_by: str | None
) -> LabelledFolder:
    files, layers = files_under(root), _layers(root)
    photos, notices = without_masks(list(filter(is_image, files)), name)
    splits = _split_folders(layers[-1], photos)
    folders = _class_folders(layers[-1], splits)
    loose = [path for path in files if path.parent in {*layers, *splits}]
    marks = next((x for wanted in MARKS_FILES for x in loose if x.name.lower() == wanted), None)
    tables = list(filter(may_hold_labels, loose))
    by_folder = {path: folders[above] for path in photos if (above := _above(path, folders))}
    in_splits = {path: splits[above] for path in photos if (above := _above(path, splits))}
    waiting = {x for x in photos if UNLABELLED & {*map(plain_name, x.relative_to(root).parts[:-1])}}
    is_sorted = bool(splits) or len(by_folder) >= (len(photos) - len(waiting)) / 2
    chosen = choose_labels(
        tables,
        photos,
        by_folder,
        may_be_classes=is_sorted and len(set(by_folder.values())) > 1,
        tested={path for path in in_splits if in_splits[path] == "novel"},
        asked=Columns(label_column, None if group_by == BY_FOLDERS else group_by),
    )
    labels, from_folders, groups = chosen.of, chosen.by_folder, chosen.groups
    if not (labels or folders):
        raise Refusal(
            f"{root} has no class folders. Give each class a folder of its images, or add a "
            "labels.csv with the columns image,label." + "".join(f"\n{x}" for x in chosen.notices)
        )
    if group_by == BY_FOLDERS:
        tops = {_layers(each)[-1]: "" for each in splits or layers}
        groups = _subfolder_groups(labels, folders if from_folders else tops)
    if group_by and not groups:
        raise Refusal(f"--group-by {group_by} gives no photo of {root} a group. Leave it out.")
    strays = [x for x in photos if not (x.parent in layers or x in in_splits or x in waiting)]
    if splits and from_folders and strays:
        raise Refusal(
            f"{layers[-1] / strays[0].relative_to(layers[-1]).parts[0]} lies beside split folders "
            f"such as {min(splits).name}/, and is none. Move it into one, or out of the data set."
        )
    classes: dict[str, list[Path]] = defaultdict(list)
    if from_folders:
        masks_only = {_above(x, folders) for x in files if is_image(x)}
        masks_only -= {_above(x, folders) for x in photos}
        classes |= {label: [] for folder, label in folders.items() if folder not in masks_only}
    for path in filter(labels.__contains__, photos):
        classes[labels[path]].append(path)

    unlabelled = [path for path in photos if path not in labels]
    for folder in splits.keys() - {_above(path, splits) for path in labels}:
        if idle := sum(folder in path.parents for path in unlabelled):
            notices.append(
                f"{name}: {folder.name}/ has no labels, so its {idle:,} photos are not used."
            )
            unlabelled = [path for path in unlabelled if folder not in path.parents]
    ignored = [x for x in files if not is_image(x) and _above(x, folders) and from_folders]
    ignored += [x for x in loose if "parts" in x.name.lower() and x != marks and not is_image(x)]
    if ignored:
        kinds = ", ".join(sorted({path.suffix.lower() or path.name for path in ignored})[:5])
        count = counted(len(ignored), "file")
        notices.append(f"Warning: {name} is read without {count} ({kinds}), such as {ignored[0]}.")
    if unlabelled:
        count = counted(len(unlabelled), "photo")
        notices.append(
            f"Warning: {name} is read without {count} of no class, such as {unlabelled[0]}."
        )
    if bins := [x for top in layers for x in subfolders(top) if x.name.lower() in BINS]:
        notices.append(f"{name} is read without {bins[0].name}/, which holds deleted files.")
    return LabelledFolder(
        dict(sorted(classes.items())),
        {path: split for path, split in in_splits.items() if path in labels},
        marks,
        chosen.notices + notices,
        chosen.source,
        groups,
    )
