"""Marks of parts as annotation tools export them: COCO, Label Studio and CVAT."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from trainers.data.photos.images import is_image
from trainers.errors import Refusal

Pair = tuple[float, float]
# Under which a Label Studio task may name its photo. The last is for an unnamed column.
DATA_KEYS = ("image", "img", "image_url", "$undefined$")


class Mark(NamedTuple):
    # In its file, for a refusal to name.
    where: str
    image: str
    part: str
    # None where the part is hidden.
    point: Pair | None
    # The width and height that `point` is measured in, if the file says.
    size: Pair | None = None
    # Whether `size` overlooks a turn by EXIF, though `point` does not.
    is_stored_size: bool = False


def _pair(first: Any, second: Any) -> Pair:
    if not math.isfinite(float(first) + float(second)):
        raise ValueError(f"{first}, {second} is not a place")
    return float(first), float(second)


def _size(width: Any, height: Any) -> Pair | None:
    return size if width and height and min(size := _pair(width, height)) > 0 else None


@contextmanager
def expecting(form: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise
    except RecursionError as error:
        raise Refusal(f"it nests far deeper than {form} does.") from error
    except KeyError as error:
        raise Refusal(f"it is not {form}: {error} is missing.") from error
    except (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        SyntaxError,
        OverflowError,
    ) as error:
        raise Refusal(f"it is not {form}: {error}.") from error


def _coco(content: dict[str, Any]) -> Iterator[Mark]:
    images, categories = ({x["id"]: x for x in content[key]} for key in ("images", "categories"))
    is_label_studios = "Label Studio" in str(content.get("info"))
    for number, each in enumerate(content["annotations"], start=1):
        if not (numbers := each.get("keypoints")):
            continue
        image, names = images[each["image_id"]], categories[each["category_id"]]["keypoints"]
        where, size = f"annotation {number}", _size(image.get("width"), image.get("height"))
        if len(numbers) != 3 * len(names):
            raise Refusal(f"{where} has {len(numbers)} numbers, for {len(names)} keypoints of 3.")
        # An object with no marks must not contradict another in the same photo.
        for index, name in enumerate(names if any(numbers[2::3]) else ()):
            x, y, flag = numbers[3 * index : 3 * index + 3]
            # 1 is marked but covered, so there is nothing to learn its look from.
            point = _pair(x, y) if float(flag) == 2 else None
            yield Mark(where, str(image["file_name"]), str(name), point, size, is_label_studios)


def label_studio_image(task: dict[str, Any]) -> str:
    data = task.get("data", task)
    named = [data[key] for key in DATA_KEYS if key in data]
    if not (addresses := named or [x for x in data.values() if is_image(Path(str(x)))]):
        raise KeyError("image")
    return str(addresses[0])


def _label_studio(tasks: list[dict[str, Any]]) -> Iterator[Mark]:
    for number, task in enumerate(tasks, start=1):
        if "annotations" in task:
            kept = [each for each in task["annotations"] if not each.get("was_cancelled")]
            points = [x | x.get("value", {}) for each in kept[-1:] for x in each["result"]]
        else:  # JSON-MIN
            lists = (each for each in task.values() if isinstance(each, list))
            points = [x for each in lists for x in each if isinstance(x, dict)]
        for each in points:
            for name in each.get("keypointlabels", ()):
                size = _pair(each["original_width"], each["original_height"])
                x, y = _pair(each["x"], each["y"])
                point = x * size[0] / 100, y * size[1] / 100
                yield Mark(
                    f"task {number}", label_studio_image(task), str(name), point, _size(*size)
                )


def _json(file: Path) -> Iterator[Mark]:
    with expecting("COCO keypoints or a Label Studio export"):
        content = json.loads(file.read_text(encoding="utf-8-sig"))
        yield from _label_studio(content) if isinstance(content, list) else _coco(content)


class _Plain(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise Refusal("it has a DOCTYPE, which can expand without limit. CVAT writes none.")


def _cvat(file: Path) -> Iterator[Mark]:
    with expecting('a "CVAT for images" export'):
        root = ElementTree.parse(file, ElementTree.XMLParser(target=_Plain()))
        for image in root.iterfind("image"):
            name, size = image.attrib["name"], _size(image.get("width"), image.get("height"))
            for each in image.iter("points"):
                hidden = "1" in (each.get("outside"), each.get("occluded"))
                for pair in each.attrib["points"].split(";"):
                    point = None if hidden else _pair(*pair.split(","))
                    yield Mark(f"image {image.get('id')}", name, each.attrib["label"], point, size)


READERS: dict[str, Callable[[Path], Iterator[Mark]]] = {".json": _json, ".xml": _cvat}
