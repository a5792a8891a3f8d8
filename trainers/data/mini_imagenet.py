"""miniImageNet as `images/` with the three CSV files of Ravi and Larochelle, 2017."""

import csv
from collections import defaultdict
from pathlib import Path

from trainers.data.catalog import Split
from trainers.data.photos import PhotoClass, Photos
from trainers.errors import Refusal

LISTS: dict[Split, str] = {"base": "train.csv", "validation": "val.csv", "novel": "test.csv"}


def _files_by_class(listing: Path) -> dict[str, set[str]]:
    files = defaultdict(set)
    try:
        with listing.open(encoding="utf-8-sig", newline="") as stream:
            rows = csv.DictReader(stream)
            for row in rows:
                if not (row.get("filename") and row.get("label")):
                    raise Refusal(
                        f"{listing}, line {rows.line_num}: expected the comma-separated "
                        "columns filename,label."
                    )
                files[row["label"].strip()].add(row["filename"].strip())
    except (OSError, UnicodeError, csv.Error) as error:
        raise Refusal(f"Cannot read {listing}: {error}.") from error
    return files


def open_mini_imagenet(name: str, root: Path) -> Photos:
    classes: dict[str, PhotoClass] = {}
    for split, listing in LISTS.items():
        for label, files in sorted(_files_by_class(root / listing).items()):
            if label in classes:
                raise Refusal(
                    f"{root}: class {label} is in both {LISTS[classes[label].split]} and "
                    f"{listing}. A class belongs to one split."
                )
            classes[label] = PhotoClass(label, split, [root / "images" / f for f in sorted(files)])
    return Photos(name, list(classes.values()))
