"""One CSV file that gives photos their classes, and perhaps their groups."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from trainers.common.words import counted, listed
from trainers.data.photos.class_folders import subfolders
from trainers.data.photos.csv_table import NoHeader, Row, Table, naming, plain, read_table
from trainers.data.photos.finder import Finder
from trainers.data.photos.keypoint_exports import expecting, label_studio_image
from trainers.data.photos.labels import spellings
from trainers.errors import Refusal, unknown

IMAGE_HEADINGS = (
    *("image", "filename", "file_name", "file name", "file", "path", "filepath", "file_path"),
    *("image_path", "image_name", "photo", "image_id", "$undefined$", "image_url", "id"),
)
LABEL_HEADINGS = (
    *("label", "class", "class_name", "labels", "category", "species", "breed", "target"),
    "choice",
)
GROUP_HEADING = "group"
# Timelapse keeps a photo's folder apart from its name.
FOLDER_HEADINGS = ("relativepath", "relative path", "relative_path")
SEVERAL = "A photo has one class. Keep one, or give the mixture a name of its own."
# The one column of a Label Studio export.
CHOICE_HEADING = "choice"


def _choice(task: dict[str, Any]) -> str:
    if "annotations" not in task:
        found = task.get(CHOICE_HEADING, "")
        return found if isinstance(found, str) else json.dumps(found)
    kept = [each for each in task["annotations"] if not each.get("was_cancelled")]
    values = [x.get("value", {}) for each in kept[-1:] for x in each["result"]]
    choices = [str(choice) for value in values for choice in value.get("choices", ())]
    return json.dumps({"choices": choices}) if choices[1:] else "".join(choices)


def choices_table(file: Path) -> Table:
    """A task's number stands for its line. Raises NoHeader if it is about something else."""
    try:
        with expecting("a Label Studio export"):
            tasks = json.loads(file.read_text(encoding="utf-8-sig"))
            rows = [{"image": label_studio_image(x), "label": _choice(x)} for x in tasks]
    except Refusal as refusal:
        raise NoHeader(str(refusal)) from refusal
    return Table(list(enumerate(rows, start=1)), "", ["image", CHOICE_HEADING])


class Columns(NamedTuple):
    """The headings that a user has asked for."""

    label: str | None = None
    group: str | None = None


@dataclass
class LabelTable:
    file: Path
    # The heading over the labels. Empty where each class has a column of ones and zeros.
    heading: str
    # Whether it has the columns that `predict` prints.
    is_predicted: bool
    labels: dict[Path, str] = field(default_factory=dict)
    groups: dict[Path, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    @property
    def source(self) -> str:
        columns = f"the column {self.heading}" if self.heading else "the headings"
        return f"{columns} of {self.file.name}"


def is_named_for_labels(file: Path) -> bool:
    # The second is Roboflow's.
    return file.stem.lower().startswith("label") or file.stem == "_classes"


def _ticked(table: Table) -> Iterator[Row]:
    """From a column of ones and zeros for each class."""
    names = {plain(x): x for x in table.headings if plain(x) not in IMAGE_HEADINGS}
    for line, row in table.rows:
        ticked = [names[key] for key in names if spellings.tidied(row[key]) == "1"]
        ticked = [name for name in ticked if name != "Unlabeled"]
        if len(ticked) > 1:
            raise Refusal(f"line {line}: {row['image']} is both {listed(ticked)}. {SEVERAL}")
        yield line, row | {"label": "".join(ticked)}


def _is_ticked(table: Table) -> bool:
    others = {plain(each) for each in table.headings} - {*IMAGE_HEADINGS}
    cells = {spellings.tidied(row[key]) for _, row in table.rows for key in others}
    return len(others) > 1 and cells <= {"0", "1"}


def _table(file: Path, asked: str | None) -> tuple[Table, str]:
    """With the heading over its labels."""
    if file.suffix.lower() == ".json":
        return choices_table(file), CHOICE_HEADING
    wanted = [plain(asked)] if asked else LABEL_HEADINGS
    try:
        table = read_table(file, {"image": IMAGE_HEADINGS, "label": wanted})
    except NoHeader as refusal:
        try:
            table = read_table(file, {"image": IMAGE_HEADINGS})
        except NoHeader:
            raise refusal from None
        if asked:
            raise NoHeader(str(unknown("column", asked, table.headings))) from None
        if not (is_named_for_labels(file) and _is_ticked(table)):
            raise NoHeader(
                f"none of its columns, which are {listed(table.headings)}, is headed label. "
                "Rename one, or give fit its heading with --label-column."
            ) from None
        return table._replace(rows=list(_ticked(table))), ""
    headings = {plain(each): each for each in table.headings}
    return table, next(headings[each] for each in wanted if each in headings)


def _label_in(row: dict[str, str]) -> str | None:
    label = spellings.tidied(row["label"])
    is_rejected = label == "unknown" and row.get("probability") == ""
    return None if label in spellings.MISSING or is_rejected or not row["image"] else label


def _doubts(classes: dict[str, str], table: Table, heading: str) -> Iterator[str]:
    known = set(map(plain, classes))
    if merged := [label for label in classes if classes[label] != label]:
        yield f"{merged[0]!r} and {classes[merged[0]]!r} are read as one class."
    if mixed := [label for label in classes if spellings.may_list_classes(label, known)]:
        yield f"{mixed[0]!r} is read as a class of its own, and not as several."
    if others := [x for x in table.headings if plain(x) in LABEL_HEADINGS and x != heading]:
        yield f"the column {heading} is read. For {others[0]}, give fit --label-column {others[0]}."


def read_labels(file: Path, images: list[Path], asked: Columns) -> LabelTable:
    """Raises NoHeader if it is a table of something else."""
    # train.csv speaks of train/ or train_images/, though test/ has files of the same names.
    beside = [each for each in subfolders(file.parent) if plain(file.stem) in plain(each.name)]
    finder, absent = Finder(images, [file.parent, *beside]), []
    with naming(file):
        table, heading = _table(file, asked.label)
        headings, group = set(map(plain, table.headings)), plain(asked.group or GROUP_HEADING)
        if asked.group and group not in headings:
            raise unknown("column", asked.group, table.headings)
        found = LabelTable(file, heading, "probability" in headings)
        rows = [(line, row, label) for line, row in table.rows if (label := _label_in(row))]
        classes = spellings.classes_of(label for *_, label in rows)
        known = set(map(plain, classes))
        for line, row, label in rows:
            name = "/".join(filter(None, [*map(row.get, FOLDER_HEADINGS), row["image"]]))
            try:
                if spellings.lists_classes(label, known):
                    raise Refusal(f"{label!r} names several classes. {SEVERAL}")
                if not (image := finder.find(spellings.as_typed(name))):
                    absent.append(name)
                elif found.labels.setdefault(image, classes[label]) != classes[label]:
                    raise Refusal(f"{name} is already labelled {found.labels[image]!r}. Keep one.")
                elif row.get(group, "") not in spellings.MISSING:
                    found.groups[image] = plain(spellings.tidied(row[group]))
            except Refusal as refusal:
                raise Refusal(
                    f"{'line' if table.delimiter else 'task'} {line}: {refusal}"
                ) from refusal
    found.notices = [f"{file}: {each}" for each in _doubts(classes, table, heading)]
    if absent:
        count = counted(len(absent), "absent image")
        found.notices.append(f"Warning: {file} has rows for {count}, such as {absent[0]}.")
    return found
