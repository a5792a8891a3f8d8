"""The text files in which CUB-200-2011 lists its images, classes, boxes and parts."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainers.errors import Refusal

# Left, top, width and height, in pixels.
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Listing:
    # Each class's number, name and images.
    classes: list[tuple[int, str, list[Path]]]
    boxes: dict[Path, Box] = field(default_factory=dict)
    part_names: tuple[str, ...] = ()
    parts: dict[Path, NDArray[np.float32]] = field(default_factory=dict)


def _records(path: Path, *columns: Callable[[str], Any]) -> list[list[Any]]:
    """Lines of space-separated fields, of which the last may hold spaces."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise Refusal(f"Cannot read {path}: {error}. Unpack CUB_200_2011.tgz again.") from error
    records = []
    for number, line in enumerate(lines, start=1):
        if fields := line.strip().split(maxsplit=len(columns) - 1):
            try:
                records.append([read(field) for read, field in zip(columns, fields, strict=True)])
            except ValueError as error:
                raise Refusal(
                    f"{path}, line {number}: {line[:80]!r} is not in CUB's format "
                    f"({len(columns)} fields with spaces between)."
                ) from error
    return records


def _read_parts(
    root: Path, files: dict[int, Path]
) -> tuple[tuple[str, ...], dict[Path, NDArray[np.float32]]]:
    locations = root / "parts" / "part_locs.txt"
    if not locations.exists():
        return (), {}
    names = dict(_records(root / "parts" / "parts.txt", int, str))
    column = {part: index for index, part in enumerate(names)}
    parts: dict[Path, NDArray[np.float32]] = defaultdict(
        lambda: np.full((len(names), 2), np.nan, np.float32)
    )
    for image, part, x, y, visible in _records(locations, int, int, float, float, int):
        if part not in column:
            raise Refusal(f"{locations} names part {part}, which parts.txt does not list.")
        if visible and image in files:
            parts[files[image]][column[part]] = x, y
    return (tuple(names.values()), parts) if parts else ((), {})


def _read_boxes(root: Path, files: dict[int, Path]) -> dict[Path, Box]:
    if not (listing := root / "bounding_boxes.txt").exists():
        return {}
    boxes = _records(listing, int, float, float, float, float)
    return {files[image]: (x, y, w, h) for image, x, y, w, h in boxes if image in files}


def read_lists(root: Path) -> Listing:
    listed = _records(root / "images.txt", int, str)
    files = {image: root / "images" / path for image, path in listed}
    labels = dict(_records(root / "image_class_labels.txt", int, int))
    names = sorted(_records(root / "classes.txt", int, str))
    classes = {number: (number, name, list[Path]()) for number, name in names}
    for image in sorted(files):
        if labels.get(image) not in classes:
            raise Refusal(
                f"{root}: image {image} has no class in image_class_labels.txt and classes.txt."
            )
        classes[labels[image]][-1].append(files[image])
    return Listing(list(classes.values()), _read_boxes(root, files), *_read_parts(root, files))
