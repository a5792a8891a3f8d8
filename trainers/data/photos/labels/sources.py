"""Whether the classes come from the folders' names or from CSV files, and from which."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from trainers.common.words import counted, listed
from trainers.data.photos.csv_table import NoHeader, plain
from trainers.data.photos.images import IMAGE_SUFFIXES
from trainers.data.photos.labels.label_table import (
    Columns,
    LabelTable,
    is_named_for_labels,
    read_labels,
)
from trainers.errors import Refusal

FOLDERS = "the folders' names"
# Tables of answers, such as a competition's sample, have the same columns as labels.
ANSWERS = re.compile("submission|predict", re.I)
# Unlike a category, these are never just one more fact about a photo.
SURE_HEADINGS = {"label", "labels", "species", "choice"}
IMAGE_NAME = re.compile("|".join(rf"\w{re.escape(each)}\b" for each in IMAGE_SUFFIXES), re.I)


@dataclass
class Labels:
    of: dict[Path, str]
    # In words.
    source: str = FOLDERS
    # Whether the folders are classes, though a file may correct some of their photos.
    by_folder: bool = True
    groups: dict[Path, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def _may_list_classes(file: Path) -> bool:
    """A labels.csv beside class folders may do no more. It then names no image."""
    text = file.read_text(encoding="utf-8-sig").strip()
    return bool(text) and not IMAGE_NAME.search(text)


def _tables(
    files: list[Path], photos: list[Path], asked: Columns, is_needed: bool
) -> tuple[list[LabelTable], list[str]]:
    """Those that label any photo, and why the others do not."""
    tables, notices = [], []
    named = [file for file in files if file.name.lower() == "labels.csv"]
    for file in files:
        if named and file not in named:
            notices.append(f"{file} is not read for labels, because there is a {named[0].name}.")
        elif file.name.lower() == "classes.csv" and not is_needed:
            notices.append(f"{file} is taken for a list of the classes, and labels no photo.")
        elif ANSWERS.search(file.stem):
            notices.append(
                f"{file} is not read, because its name says that it holds a model's answers. Once "
                "you have checked them, name it labels.csv."
            )
        else:
            is_meant = is_named_for_labels(file) and file.suffix.lower() == ".csv"
            try:
                table = read_labels(file, photos, asked)
            except NoHeader as refusal:
                if is_meant and (is_needed or not _may_list_classes(file)):
                    raise
                notices.append(f"No labels are read from {refusal}")
                continue
            if table.labels:
                tables.append(table)
            elif is_meant and not (table.notices and _may_list_classes(file)):
                fault = f"{file} labels none of the photos. Correct it, or move it out."
                raise Refusal("\n".join([fault, *table.notices]))
            else:
                notices += [f"{file} labels none of the photos.", *table.notices]
    return tables, notices


def _joined(tables: list[LabelTable], tested: Collection[Path]) -> dict[Path, str]:
    """A model's answers give way to other labels, and are never what a model is tested against."""
    typed: dict[Path, str] = {}
    predicted: dict[Path, str] = {}
    for table in tables:
        is_doubted = table.is_predicted and not is_named_for_labels(table.file)
        labels = predicted if is_doubted else typed
        found = {x: y for x, y in table.labels.items() if not (is_doubted and x in tested)}
        if clash := next((x for x in found if labels.get(x, found[x]) != found[x]), None):
            raise Refusal(f"{table.file} and another CSV file label {clash} differently. Keep one.")
        labels |= found
        table.notices.insert(
            0, f"{table.file} gives the classes of {counted(len(found), 'photo')}."
        )
        if len(found) < len(table.labels):
            table.notices.append(f"{table.file} holds a model's answers, so it labels no test.")
    return predicted | typed


def _overrules(table: LabelTable, by_folder: dict[Path, str], asked: Columns) -> bool:
    """Whether it says more than the class folders do. Refuses where either may be meant."""
    pairs = {(by_folder.get(path), label) for path, label in table.labels.items()}
    folders, labels = ({pair[side] for pair in pairs} for side in (0, 1))
    is_alike = len(folders) == len(labels) == len(pairs) and None not in folders
    if is_alike and all(y.isdigit() or plain(y) == plain(x or "") for x, y in pairs):
        return False
    if asked.label or is_named_for_labels(table.file) or plain(table.heading) in SURE_HEADINGS:
        return True
    if is_alike or len(labels) < 2:
        return False
    raise Refusal(
        f"{table.file} sorts the photos by {table.heading} otherwise than their folders do. If "
        "it holds the classes, name it labels.csv. If the folders do, move it out."
    )


def choose_labels(
    files: list[Path],
    photos: list[Path],
    by_folder: dict[Path, str],
    may_be_classes: bool,
    tested: Collection[Path],
    asked: Columns,
) -> Labels:
    """`by_folder` names each photo's folder, and `may_be_classes` says if those could serve."""
    tables, notices = _tables(files, photos, asked, is_needed=not may_be_classes)
    if any(asked) and not tables:
        wanted = f"No CSV file labels the photos and has the column {asked.label or asked.group}."
        raise Refusal("\n".join([wanted, *notices]))
    groups = {path: group for table in tables for path, group in table.groups.items()}
    used = [x for x in tables if not may_be_classes or _overrules(x, by_folder, asked)]
    notices += [f"The classes are {FOLDERS}, and not {x.source}." for x in tables if x not in used]
    if not (labels := _joined(used, tested)):
        return Labels(by_folder, groups=groups, notices=notices)
    notices += [each for table in used for each in table.notices]
    sources = list(dict.fromkeys(table.source for table in used))
    folders = {plain(name): name for name in by_folder.values()}
    known = sum(plain(label) in folders for label in labels.values())
    if not (may_be_classes and known >= len(labels) / 2):
        return Labels(labels, listed(sources), False, groups, notices)
    corrected = {path: folders.get(plain(label), label) for path, label in labels.items()}
    return Labels(by_folder | corrected, listed([FOLDERS, *sources]), True, groups, notices)
