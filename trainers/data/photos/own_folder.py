"""A user's own folder as a data set, with its splits and its marks of parts."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainers.common.digests import digest
from trainers.common.words import counted
from trainers.data.catalog import SPLITS, Split
from trainers.data.episodes import USUAL_WAYS
from trainers.data.photos.class_folders import SPLIT_FOLDERS, plain_name
from trainers.data.photos.csv_table import NoHeader, naming, plain, read_table
from trainers.data.photos.file_facts import entry_for, oddity_notices, remembered
from trainers.data.photos.images import is_image, oddity, taken_at
from trainers.data.photos.labelled_folder import LabelledFolder, read_folder
from trainers.data.photos.parts_file import Parts, read_parts
from trainers.data.photos.photo_catalog import PhotoClass, Photos
from trainers.data.preprocessing import Preprocessing
from trainers.data.reading import each_file
from trainers.data.twins.alignment import SIDE, sketch
from trainers.data.twins.search import MOST_PHOTOS, Sightings, find_twins
from trainers.errors import Refusal, unknown

SPLIT_SEED = 7004
SPLIT_FILE = "splits.csv"
SPLIT_COLUMNS = {"class": ["class", "label"], "split": ["split"]}


def read_splits(file: Path, classes: Iterable[str]) -> dict[str, Split]:
    """Of those of `classes` that it lists. Raises NoHeader if it is a file of another kind."""
    names, splits = list(classes), dict[str, Split]()
    spelled = {plain(name): name for name in names} | {name: name for name in names}
    with naming(file):
        rows = read_table(file, SPLIT_COLUMNS).rows
        # A list of images names its classes again and again, beside something that differs.
        pairs = {(row["class"], row["split"]) for _, row in rows}
        if len({tuple(row.values()) for _, row in rows}) > len(pairs) or any(
            is_image(Path(cell)) for _, row in rows for cell in row.values()
        ):
            raise NoHeader("it lists images, and only classes can be split.")
        for line, row in rows:
            if not (name := spelled.get(row["class"]) or spelled.get(plain(row["class"]))):
                raise Refusal(f"line {line}: {unknown('class', row['class'], names)}")
            if not (split := SPLIT_FOLDERS.get(plain_name(row["split"]))):
                raise Refusal(f"line {line}: {unknown('split', row['split'], SPLITS)}")
            if splits.setdefault(name, split) != split:
                raise Refusal(f"line {line}: {name!r} is already in {splits[name]}. Keep one.")
        if not splits:
            raise Refusal("it lists no class. Add a line for each, or move the file away.")
    return splits


def _complete(given: dict[str, Split | None]) -> dict[str, Split]:
    """A split that has no folder draws its classes from the base ones."""
    splits: dict[str, Split] = {name: split or "base" for name, split in given.items()}
    base = [name for name in splits if splits[name] == "base"]
    # By name, so that a new class moves few others.
    base.sort(key=lambda name: digest([SPLIT_SEED, name]))
    lacking = [split for split in SPLITS[1:] if split not in given.values()]
    count = max(len(base) // 4, min(USUAL_WAYS, len(base) // (len(lacking) + 1)))
    for split in lacking:
        splits |= {base.pop(): split for _ in range(count)}
    return splits


def _class_leak(folder: LabelledFolder) -> str:
    for name, files in folder.classes.items():
        firsts = {folder.splits.get(path, "base"): path.parent for path in reversed(files)}
        if len(firsts) > 1:
            first, second, *_ = sorted(firsts.values())
            return f"The class {name!r} is in both {first} and {second}."
    return ""


class OwnPhotos(Photos):
    applies_profiles = True

    def __init__(self, name: str, root: Path) -> None:
        folder = read_folder(root, name)
        self.notices = folder.notices
        listed = self._follow_split_file(folder, root)
        images, self.class_leak = folder.photos, _class_leak(folder)
        given = {
            c: listed.get(c) or (folder.splits.get(x[0]) if x else None)
            for c, x in folder.classes.items()
        }
        if self.class_leak:
            given = dict.fromkeys(given)
            self.image_splits = np.array(
                [SPLITS.index(folder.splits.get(x, "base")) for x in images]
            )
        splits = _complete(given)
        self.drawn = [split for split in SPLITS[1:] if split not in given.values()]
        self.listed = parts = self._read_marks(folder.marks, images)
        if parts and not parts.points:
            example = f", such as {parts.absent[0]}," if parts.absent else ""
            raise Refusal(
                f"{parts.file}: no row{example} names one of the images, as CLASS/FILE.jpg."
            )
        classes = [PhotoClass(c, splits[c], files) for c, files in folder.classes.items()]
        super().__init__(
            name, classes, parts.names if parts else (), parts.points if parts else None
        )
        if parts and len(parts.points) < len(images):
            self.marked = np.array([path in parts.points for path in images])

    def _follow_split_file(self, folder: LabelledFolder, root: Path) -> dict[str, Split]:
        """Leaves `folder` with the classes that the file lists, and with no split folders."""
        if not (file := next((x for x in root.iterdir() if x.name.lower() == SPLIT_FILE), None)):
            return {}
        try:
            listed = read_splits(file, folder.classes)
        except NoHeader as refusal:
            # It may split the images, for another tool.
            self.notices.append(f"Warning: no split by class is read. {refusal}")
            return {}
        if others := sorted(folder.classes.keys() - listed.keys()):
            count = f"{len(others)} of the classes"
            self.notices.append(f"{file} leaves out {count}, such as {others[0]!r}.")
        folder.classes = {name: files for name, files in folder.classes.items() if name in listed}
        folder.splits, self.caveat = {}, f"split by its {SPLIT_FILE}"
        return listed

    def _read_marks(self, file: Path | None, images: list[Path]) -> Parts | None:
        try:
            return read_parts(file, images) if file else None
        except Refusal as refusal:
            # A JSON or XML file of that name may be about something else.
            if not file or file.suffix.lower() == ".csv":
                raise
            self.notices.append(f"Warning: no marks of parts are read. {refusal}")
            return None

    def _find_twins(self) -> list[int]:
        how = Preprocessing(SIDE, SIDE)
        sketches = each_file(
            lambda x: sketch(Image.fromarray(self.square(x, how)[0])), range(self.size)
        )
        labels = [each.name for each in self.classes for _ in each.images]
        hashes, times = [x.sha256 for x in self.facts], np.array(each_file(taken_at, self.files))
        found = find_twins(Sightings(self.files, labels, hashes, np.stack(sketches), times))
        # A photo in two classes flatters nothing, and has a warning of its own.
        firsts: dict[tuple[str, int], int] = {}
        return [firsts.setdefault(key, n) for n, key in enumerate(zip(labels, found, strict=True))]

    @cached_property
    def twins(self) -> NDArray[np.int64] | None:  # type: ignore[override]
        if not 0 < self.size <= MOST_PHOTOS:
            return None
        sizes = [len(each.images) for each in self.classes]
        found = np.array(entry_for("twins", self.files, sizes).value(self._find_twins))
        return found if len(set(found)) < self.size else None

    def _twin_notices(self) -> Iterator[str]:
        if self.size > MOST_PHOTOS:
            yield f"Warning: {self.name} is not searched for twins, which stops at {MOST_PHOTOS:,}."
        if (twins := self.twins) is None:
            return
        repeats = np.flatnonzero(twins != np.arange(self.size))
        yield (
            f"{self.name} has {counted(len(repeats), 'twin')} of other photos in their class, such "
            f"as {self.files[repeats[0]]}. No test asks about a twin of its examples."
        )
        if (given := self.image_splits) is not None and (
            seen := int((np.isin(twins, twins[given == 0]) & (given > 0)).sum())
        ):
            yield f"{self.name}: that leaves out {counted(seen, 'validation or test photo')}."
        if alone := [x.name for x in self.classes if len(x.images) > 1 == len({*twins[x.images]})]:
            yield f"Warning: all photos of {alone[0]!r} show one object, which flatters episodes."

    def review(self, by_class: bool = True) -> list[str]:
        by_class = by_class and not self.class_leak
        notices = [
            f"{self.name}: {split} classes, drawn by a fixed seed: "
            f"{', '.join(each.name for each in self.split(split)) or 'none'}."
            for split in self.drawn
            if by_class
        ] + self.notices
        if self.image_splits is not None:
            tested = self.image_splits == SPLITS.index("novel")
            if tested.any() and (
                untested := [each.name for each in self.classes if not tested[each.images].any()]
            ):
                notices.append(
                    f"Warning: {self.name} has no test images of {len(untested)} of its classes"
                    f", such as {untested[0]}. A classification's accuracy says nothing of those."
                )
        notices += self._twin_notices()
        notices += oddity_notices(self.files, remembered("oddities", self.files, oddity))
        return notices + super().review(by_class) + (self.listed.review() if self.listed else [])
