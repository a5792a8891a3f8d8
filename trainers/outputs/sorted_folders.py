"""Photos copied or linked into a folder for each class. Nothing there is ever replaced."""

import filecmp
import itertools
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from trainers.common.files import atomic, require_writable
from trainers.common.words import counted
from trainers.data.photos.csv_table import plain
from trainers.data.photos.file_facts import facts_about
from trainers.errors import Refusal
from trainers.predictor import Answer

# `fit` takes a folder of this name for no class.
UNSURE = "unsorted"
# What some file system forbids, or hides.
FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)$)', re.I)
LONGEST_NAME, LONGEST_STEM_BYTES = 60, 180


def _numbered(stem: str) -> Iterable[str]:
    return itertools.chain([stem], (f"{stem} ({n})" for n in itertools.count(2)))


def _stem(photo: Path) -> str:
    return os.fsencode(photo.stem)[:LONGEST_STEM_BYTES].decode(errors="ignore")


def _likeness(photo: Path) -> tuple[int, str]:
    """The same for a photo and its copies."""
    return photo.stat().st_size, re.sub(r"( \(\d+\))+$", "", _stem(photo))


def _folder_names(labels: Iterable[str]) -> dict[str, str]:
    """They differ even where case does not count."""
    names, taken = {}, {UNSURE}
    for label in labels:
        safe = FORBIDDEN.sub("_", label[:LONGEST_NAME])
        names[label] = next(each for each in _numbered(safe) if plain(each) not in taken)
        taken.add(plain(names[label]))
    return names


def require_apart(folder: Path, sources: Iterable[Path]) -> None:
    require_writable(folder, "Choose another with --sort.")
    for source in sources:
        inner, outer = sorted((folder.resolve(), source.resolve()), key=lambda x: -len(x.parts))
        if inner.is_relative_to(outer):
            raise Refusal(f"--sort {folder} and {source} lie one in the other. Choose another.")


class SortedFolders:
    def __init__(
        self, root: Path, labels: list[str], known: Mapping[str, str], least: float, link: bool
    ) -> None:
        """`known` has the examples' labels by their checksums. Below `least`, it is unsure."""
        self.root, self.known, self.least, self.link = root, known, least, link
        self.names, self.counts = _folder_names(labels), Counter[str]()
        self.present: dict[object, list[Path]] = defaultdict(list)
        for path in (each for each in root.glob("*/*") if each.is_file()):
            self.present[_likeness(path)].append(path)

    def _folder(self, answer: Answer) -> str:
        # Whoever labelled a photo knows better than the model.
        if self.known and (label := self.known.get(facts_about(answer.image).sha256)):
            return self.names[label]
        return UNSURE if answer.probability < self.least else self.names.get(answer.label, UNSURE)

    def add(self, answer: Answer) -> None:
        photo = answer.image
        try:
            alike = self.present[_likeness(photo)]
            copy = next((x for x in alike if filecmp.cmp(photo, x, shallow=False)), None)
            folder = self.root / self._folder(answer)
            # In any class's folder, since someone may have moved it to a better one.
            if copy and (copy.parent.name != UNSURE or copy.parent == folder):
                self.counts["present"] += 1
                return
            folder.mkdir(parents=True, exist_ok=True)
            paths = (folder / f"{stem}{photo.suffix}" for stem in _numbered(_stem(photo)))
            target = next(each for each in paths if not (each.exists() or each.is_symlink()))
            if copy:
                alike[alike.index(copy)] = copy.rename(target)
            elif self.link:
                target.symlink_to(photo.resolve())
            else:
                with atomic(target, durable=False) as draft:
                    shutil.copy2(photo, draft)
        except OSError as error:
            raise Refusal(f"Cannot put {photo} into {self.root}: {error.strerror}.") from error
        self.counts["unsure" if folder.name == UNSURE else "sorted"] += 1

    def summary(self) -> str:
        present = f" {self.counts['present']:,} were there already." * ("present" in self.counts)
        return (
            f"Sorted {counted(self.counts['sorted'], 'photo')} into {self.root}, and put "
            f"{self.counts['unsure']:,} that it is unsure of into {UNSURE}/ there.{present}"
        )
