"""`python -m trainers.check`: what a data set holds and what fits it, before any training."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from trainers.common.commands import DataFlag, run_command
from trainers.common.files import atomic, require_writable
from trainers.common.registry import methods_that
from trainers.common.words import counted, listed
from trainers.config import Config
from trainers.data import datasets
from trainers.data.capacity import way_forward
from trainers.data.catalog import SPLITS, Catalog
from trainers.data.decoded import Decoded, decoded
from trainers.data.preprocessing import Preprocessing
from trainers.errors import Refusal

# Those of the quick budget, and of every test.
USUAL = {
    "ways": Config.ways,
    "shots": Config.shots,
    "queries": 5,
    "test_queries": Config.test_queries,
}


def _part_methods(last: str) -> str:
    return listed(methods_that(lambda method: method.needs_parts and method.trains), last)


def describe_splits(catalog: Catalog) -> Iterator[str]:
    yield f"{catalog.name}: {catalog.size:,} images of {len(catalog.classes):,} classes."
    for split in SPLITS:
        classes = sorted(catalog.split(split), key=lambda each: len(each.images))
        line = f"  {split:11}{len(classes):5} classes"
        if classes:
            least, most = classes[0], classes[-1]
            line += f", of {len(least.images)} ({least.name}) to {len(most.images)} images"
        yield line


def describe_parts(data: Decoded, preprocessing: Preprocessing) -> Iterator[str]:
    catalog = data.catalog
    if not catalog.part_names:
        yield f"It has no parts, so {_part_methods('and')} cannot run on it."
        return
    marked = catalog.size if catalog.marked is None else int(catalog.marked.sum())
    yield (
        f"{counted(len(catalog.part_names), 'part')}, marked on {counted(marked, 'image')}, and in "
        f"{len(catalog.marked_classes())} of the base classes."
    )
    low, high = preprocessing.view
    visible, names = (~np.isnan(data.parts[..., 0])).sum(axis=0), catalog.part_names
    seen = ((data.parts >= low) & (data.parts <= high)).all(axis=-1).sum(axis=0)
    for index, twin in enumerate(catalog.mirrored_parts):
        flip = f"; a flip makes it {names[twin]}" if twin != index else ""
        counts = f"visible in {visible[index]:,}, and in the test's crop of {seen[index]:,}"
        yield f"  {index + 1:3} {names[index]}: {counts}{flip}"


def describe_fit(catalog: Catalog) -> Iterator[str]:
    ways = min(len(catalog.split(split)) for split in SPLITS)
    sizes = [[len(each.images) for each in catalog.split(split)] for split in SPLITS]
    if catalog.class_leak or ways < 2 or min(map(min, sizes)) < 2:
        cause = catalog.class_leak or "They need 2 classes in each split, with 2 images in each."
        yield f"No episode fits the methods that train. {cause}"
        yield "The own-data sweep still compares those that do not. " + way_forward(catalog)
        return
    *training, novel = map(min, sizes)
    fewest = min(*training, novel)
    yield (
        f"What fits: ways up to {ways}; shots + queries up to {min(training)}; "
        f"shots + test_queries up to {novel}."
    )
    shots = USUAL["shots"] if fewest >= USUAL["shots"] + 2 else 1
    most = {"ways": ways, "shots": shots, "queries": min(training) - shots}
    most["test_queries"] = novel - shots
    flags = " ".join(f"--set {key}={most[key]}" for key in USUAL if most[key] < USUAL[key])
    yield f"At the quick budget, add: {flags}" if flags else "The quick budget fits as it is."
    if catalog.part_names and (marked := len(catalog.marked_classes())) < ways:
        yield f"With {_part_methods('or')}, ways is at most {marked}: the base classes with marks."


def check(
    dataset: Annotated[str, typer.Argument(metavar="PATH|NAME")],
    data: DataFlag = None,
    sheet: Annotated[
        Path, typer.Option(envvar="FEWSHOT_SHEET", metavar="FILE", help="The contact sheet.")
    ] = Path("contact-sheet.png"),
) -> None:
    """Read every image, summarise the data set, and draw some of it with its parts."""
    require_writable(sheet.parent, "Choose another with --sheet.")
    if sheet.suffix.lower() != ".png":
        raise Refusal(f"--sheet names a .png file, not {sheet}.")
    name = dataset.removeprefix("dataset=")
    catalog = datasets.open_dataset(name, (data or datasets.DEFAULT_FOLDER).absolute())
    print(*describe_splits(catalog), *catalog.review(), sep="\n", flush=True)
    if not catalog.size:
        raise Refusal(f"{name} has no images.")
    print("Reading every image.", file=sys.stderr)
    preprocessing = Preprocessing.of(datasets.dataset_kind(name).image_size)
    images = decoded(catalog, preprocessing)
    print(*images.review(), *describe_parts(images, preprocessing), sep="\n")
    # Late, as matplotlib is slow to import.
    from trainers.data.contact_sheet import contact_sheet

    with atomic(sheet) as draft:
        draft.write_bytes(contact_sheet(catalog, preprocessing))
    print(
        f"Look at {sheet}. A backbone that trains from scratch is tested inside the dashed lines."
    )
    print(*describe_fit(catalog), sep="\n")


if __name__ == "__main__":
    run_command(check)
