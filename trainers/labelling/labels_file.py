"""A pile's labels.csv, which `fit` reads. It is replaced whole at each change."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from trainers.common.cache import cache_root
from trainers.common.digests import digest
from trainers.common.files import atomic
from trainers.common.formats import check_format
from trainers.common.words import listed, spreadsheet_text
from trainers.data.photos.csv_table import naming, plain, read_table
from trainers.data.photos.finder import Finder
from trainers.data.photos.labels import spellings
from trainers.data.photos.labels.label_table import SEVERAL
from trainers.errors import Refusal

LABELS_FORMAT = 1
HEADINGS = ("image", "label", "guess", "format")
LONGEST_LABEL = 100
# Control characters, and bytes that are not UTF-8.
UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Label(NamedTuple):
    name: str
    # What the model had guessed, if the photo was drawn at random.
    guess: str = ""


class Change(NamedTuple):
    photo: int
    # Empty for none.
    label: str
    # The label that its sender saw. If that is no longer so, nothing changes.
    was: str
    guess: str = ""


def _respelled(labels: Iterable[str]) -> dict[str, str]:
    """Each as `fit` will read it. Refuses what `fit` would not take for one class."""
    classes = spellings.classes_of(labels)
    known = set(map(plain, classes))
    for label in classes:
        if label in spellings.MISSING or len(label) > LONGEST_LABEL or UNWRITABLE.search(label):
            raise Refusal(f"{label[:LONGEST_LABEL]!r} cannot name a class. Choose another name.")
        if spellings.lists_classes(label, known):
            raise Refusal(f"{label!r} would name several classes. {SEVERAL}")
    return classes


class LabelsFile:
    def __init__(self, root: Path, photos: list[Path]) -> None:
        named = (each for each in sorted(root.iterdir()) if each.name.lower() == "labels.csv")
        self.path, self.root, self.photos = next(named, root / "labels.csv"), root, photos
        self._numbers = {path: number for number, path in enumerate(photos)}
        self._signature: object = None
        self._labels: dict[int, Label] = {}
        # The rows that label no photo of the pile, which are kept all the same.
        self._strays: list[tuple[str, Label]] = []

    def _on_disk(self) -> object:
        stat = self.path.stat() if self.path.exists() else None
        # An empty file holds no labels, as an absent one does.
        return (
            None if not (stat and stat.st_size) else (stat.st_ino, stat.st_size, stat.st_mtime_ns)
        )

    def _rows(self) -> list[tuple[str, Label]]:
        table = read_table(self.path, {"image": ["image"], "label": ["label"]})
        if others := [each for each in table.headings if plain(each) not in HEADINGS]:
            raise Refusal(
                f"labelling would lose its columns {listed(others)}. Move the file out, and put "
                "back a copy that has only image and label."
            )
        for version in {spellings.tidied(row.get("format", "")) or "1" for _, row in table.rows}:
            check_format(int(version) if version.isdecimal() else version, LABELS_FORMAT, "it")
        rows = [
            (row["image"], *(spellings.tidied(row.get(x, "")) for x in ("label", "guess")))
            for _, row in table.rows
        ]
        classes = _respelled(label for _, label, _ in rows if label not in spellings.MISSING)
        return [
            (spellings.as_typed(image), Label(classes.get(label, ""), classes.get(guess, guess)))
            for image, label, guess in rows
        ]

    def read(self) -> dict[int, Label]:
        """By photo, in the order of the file. The same object until something changes."""
        if (signature := self._on_disk()) == self._signature:
            return self._labels
        labels, strays, finder = dict[int, Label](), [], Finder(self.photos, [self.root])
        if signature:
            with naming(self.path):
                for name, label in self._rows():
                    if not (label.name and (photo := finder.find(name))):
                        strays.append((name, label))
                    elif labels.setdefault(self._numbers[photo], label).name != label.name:
                        raise Refusal(f"{name} has two labels. Keep one.")
        self._labels, self._strays, self._signature = labels, strays, signature
        return labels

    def change(self, changes: Iterable[Change]) -> list[Change]:
        """Saves at once. Returns those that were made, with their labels as they were saved."""
        with FileLock(cache_root() / "locks" / f"labels-{digest(str(self.path.resolve()))}"):
            labels, none = dict(self.read()), Label("")
            made = [
                each._replace(label=spellings.tidied(each.label))
                for each in changes
                if labels.get(each.photo, none).name == each.was
            ]
            known = (each.name for each in (*labels.values(), *dict(self._strays).values()))
            classes = _respelled(filter(None, [*known, *(each.label for each in made)]))
            made = [each._replace(label=classes.get(each.label, "")) for each in made]
            for photo, name, _, guess in made:
                labels[photo] = Label(name, labels[photo].guess if photo in labels else guess)
            # A class that has moved whole was renamed, and so were the guesses of it.
            left = {each.name for each in labels.values()}
            renamed = {x.was: x.label for x in made if x.was and x.label and x.was not in left}
            labels = {
                photo: Label(name, renamed.get(guess, guess))
                for photo, (name, guess) in labels.items()
                if name
            }
            self._write(labels)
            self._labels, self._signature = labels, self._on_disk()
        return made

    def _write(self, labels: dict[int, Label]) -> None:
        named = ((self.photos[x].relative_to(self.root).as_posix(), labels[x]) for x in labels)
        rows = [
            [*map(spreadsheet_text, (x, *y)), LABELS_FORMAT] for x, y in (*self._strays, *named)
        ]
        csv.writer(text := io.StringIO()).writerows([HEADINGS, *rows])
        try:
            if not rows:
                self.path.unlink(missing_ok=True)
                return
            with atomic(self.path) as draft:
                # With the mark by which Excel knows UTF-8.
                draft.write_text(text.getvalue(), encoding="utf-8-sig", newline="")
        except OSError as error:
            raise Refusal(f"Cannot write {self.path}: {error.strerror}.") from error
