"""Where named parts lie in a user's photos: from `parts.csv`, or an annotation tool's export."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trainers.common.words import counted
from trainers.data.photos.csv_table import Row, naming, plain, read_table
from trainers.data.photos.finder import Finder
from trainers.data.photos.images import is_on_its_side, shown_size
from trainers.data.photos.keypoint_exports import READERS, Mark
from trainers.data.reading import try_each
from trainers.errors import Refusal, Unreadable

COLUMNS = {name: [name] for name in ("image", "part", "x", "y")}
MAX_PARTS = 100
# Of the commonest part's count.
RARE = 0.05
VISIBLE = dict.fromkeys(("1", "1.0", "1,0", "2", "2.0", "true", "yes", ""), True)
VISIBLE |= dict.fromkeys(("0", "0.0", "0,0", "false", "no"), False)
BLANK = {"", "nan", "na", "n/a"}
# A thousand and more pixels, or one and a bit.
AMBIGUOUS = re.compile(r"-?[1-9]\d?[.,]\d{3}")


@dataclass(frozen=True)
class Parts:
    file: Path
    names: tuple[str, ...]
    # [parts, 2] pixels, NaN where hidden, for each image that has rows.
    points: dict[Path, NDArray[np.float32]]
    # Images that it names and that were not found.
    absent: list[str]
    # Images that have a part twice, and so show several objects. Their marks are left out.
    crowded: list[Path] = field(default_factory=list)

    def review(self) -> list[str]:
        """Warnings. Refuses coordinates that cannot be pixels of these photos."""
        sized = zip(self.points.values(), try_each(shown_size, self.points), strict=True)
        # A photo that cannot be read is named when it is decoded.
        if not (readable := [x / size for x, size in sized if not isinstance(size, Unreadable)]):
            return []
        shares = np.concatenate(readable)
        given = ~np.isnan(shares[:, 0])
        outside = int((given & ~((shares >= 0) & (shares <= 1)).all(axis=1)).sum())
        if outside > given.sum() / 2:
            raise Refusal(
                f"{self.file}: {outside} of {given.sum()} points lie outside their photos. x and y "
                "are pixels from the top left of the photo, at the size that it has now."
            )
        counts = given.reshape(-1, len(self.names)).sum(axis=0)
        rare = [x for x, n in zip(self.names, counts, strict=True) if n < RARE * counts.max()]
        warnings = [
            rare and f"parts so seldom marked that they may be mistyped: {', '.join(rare)}",
            outside and f"{counted(outside, 'point')} outside the photo, and so hidden",
            self.absent
            and f"rows for {counted(len(self.absent), 'absent image')}, such as {self.absent[0]}",
            self.crowded
            and f"marks of several objects, which are passed over, on "
            f"{counted(len(self.crowded), 'photo')}, such as {self.crowded[0]}",
        ]
        return [f"Warning: {self.file} has {each}." for each in warnings if each]


def _decimal_mark(rows: list[Row], delimiter: str) -> str | None:
    """None where no number shows it."""
    numbers = {row[axis] for _, row in rows for axis in "xy"}
    telling = (re.findall("[.,]", each) for each in numbers if not AMBIGUOUS.fullmatch(each))
    marks = {found[-1] for found in telling if found}
    if not marks and delimiter == "," and not any("," in each for each in numbers):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _number(text: str, mark: str | None) -> float:
    if AMBIGUOUS.fullmatch(text) and not mark:
        raise Refusal(f"{text} could have a decimal or a thousands mark. Write it without either.")
    mark = mark or ("," if text.rfind(",") > text.rfind(".") else ".")
    ungrouped = re.sub(rf"(?<=\d)(?!\{mark})[.,\s'](?=\d{{3}}(?!\d))", "", text)
    with suppress(ValueError):
        if math.isfinite(number := float(ungrouped.replace(",", "."))):
            return number
    raise Refusal(f"x and y must be numbers of pixels, or both empty, not {text!r}.")


def _point(row: dict[str, str], mark: str | None) -> tuple[float, float] | None:
    """None for a hidden part."""
    if not (row["image"] and row["part"]):
        raise Refusal("every row needs an image and a part.")
    flag = row.get("visible", row.get("visibility", ""))
    if (visible := VISIBLE.get(flag.lower())) is None:
        raise Refusal(f"visible must be 1 or 0, not {flag!r}.")
    if not visible or {row["x"].lower(), row["y"].lower()} <= BLANK:
        return None
    point = _number(row["x"], mark), _number(row["y"], mark)
    # CUB and COCO write a hidden part as 0, 0, and others as -1, -1.
    return point if max(point) > 0 else None


def _marks_in_csv(file: Path) -> Iterator[Mark]:
    rows, delimiter, _ = read_table(file, COLUMNS)
    mark = _decimal_mark(rows, delimiter)
    for line, row in rows:
        try:
            yield Mark(f"line {line}", row["image"], row["part"], _point(row, mark))
        except Refusal as refusal:
            raise Refusal(f"line {line}: {refusal}") from refusal


def _in_pixels(
    mark: Mark, image: Path, size_of: Callable[[Path], tuple[int, int]]
) -> tuple[float, float] | None:
    """Of the photo as it is now, which may have been shrunk since it was marked."""
    if not (mark.point and mark.size):
        return mark.point
    try:
        (width, height), (marked_width, marked_height) = size_of(image), mark.size
        if mark.is_stored_size and is_on_its_side(image):
            # Whichever way round it was written, the longer side is the longer side.
            marked_width, marked_height = sorted(mark.size, reverse=width > height)
    except Unreadable:
        return mark.point
    if not math.isclose(width / height, marked_width / marked_height, rel_tol=0.05):
        raise Refusal(
            f"{image} was marked at {marked_width:g} by {marked_height:g} pixels, and is shown at "
            f"{width} by {height}. It has been cropped or turned since. Mark it again."
        )
    return mark.point[0] * width / marked_width, mark.point[1] * height / marked_height


def _collect(file: Path, marks: Iterable[Mark], finder: Finder) -> Parts:
    found: dict[str, Path | None] = {}
    given: dict[Path, dict[str, tuple[float, float] | None]] = defaultdict(dict)
    size_of, crowded = cache(shown_size), dict[Path, str]()
    for mark in marks:
        try:
            if mark.image not in found:
                found[mark.image] = finder.find(mark.image)
            if image := found[mark.image]:
                point, part = _in_pixels(mark, image, size_of), plain(mark.part).strip(".,;: ")
                if given[image].setdefault(part, point) != point:
                    clash = f"{mark.where}: {mark.image} already has another {part}. Keep one."
                    crowded.setdefault(image, clash)
        except Refusal as refusal:
            raise Refusal(f"{mark.where}: {refusal}") from refusal
    given = {image: parts for image, parts in given.items() if image not in crowded}
    # In a table that someone typed, it is more likely a slip than a second object.
    if crowded and not (given and file.suffix.lower() in READERS):
        raise Refusal(next(iter(crowded.values())))
    names = sorted({part for parts in given.values() for part in parts})
    if len(names) > MAX_PARTS:
        raise Refusal(f"it names {len(names)} parts, over the limit of {MAX_PARTS}.")
    points = {
        image: np.array([parts.get(name) or (math.nan, math.nan) for name in names], np.float32)
        for image, parts in given.items()
    }
    numbers = [x for parts in given.values() for point in parts.values() for x in point or ()]
    if numbers and max(numbers) <= 1:
        raise Refusal("no x or y is over 1. They are pixels, not shares of the photo's size.")
    absent = [name for name in found if not found[name]]
    return Parts(file, tuple(names), points, absent, list(crowded))


def read_parts(file: Path, images: list[Path], *also_from: Path) -> Parts:
    """Its paths are from its own folder, or else from `also_from`."""
    with naming(file):
        marks = READERS.get(file.suffix.lower(), _marks_in_csv)(file)
        return _collect(file, marks, Finder(images, [file.parent, *also_from]))
