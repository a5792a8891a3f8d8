"""The data sets by name: where each is found, and whether it can serve a config."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trainers.config import Config
from trainers.data.cache import cache_root
from trainers.data.catalog import SPLITS, Catalog
from trainers.data.cifar import open_cifar
from trainers.data.cub import open_cub
from trainers.data.mini_imagenet import open_mini_imagenet
from trainers.data.synthetic import Synthetic
from trainers.errors import Refusal, unknown
from trainers.files import require_writable

SYNTHETIC = "synthetic"
DEFAULT_FOLDER = Path("data")


@dataclass(frozen=True)
class DatasetKind:
    title: str
    open: Callable[[str, Path], Catalog]
    # Its usual folder names under --data, and something that such a folder holds.
    folders: tuple[str, ...] = ()
    marker: str = ""
    form: str = ""
    # Classes and images in the benchmark as published. Anything else is not comparable.
    full_size: tuple[int, int] | None = None
    image_size: int = 84


def _cifar(title: str) -> DatasetKind:
    folders, form = ("cifar100", "cifar-100"), "one folder of images for each CIFAR-100 class"
    return DatasetKind(title, open_cifar, folders, "apple", form, (100, 60_000), image_size=32)


DATASETS = {
    SYNTHETIC: DatasetKind("synthetic", lambda name, _: Synthetic(name)),
    "cub": DatasetKind(
        "CUB",
        open_cub,
        ("CUB_200_2011", "cub"),
        "images.txt",
        "CUB_200_2011.tgz, unpacked",
        (200, 11_788),
    ),
    "mini_imagenet": DatasetKind(
        "miniImageNet",
        open_mini_imagenet,
        ("mini-imagenet", "mini_imagenet", "miniImageNet"),
        "train.csv",
        "images/ with train.csv, val.csv and test.csv",
        (100, 60_000),
    ),
    "cifar_fs": _cifar("CIFAR-FS"),
    "fc100": _cifar("FC100"),
}


class MissingData(Refusal):
    """A data set is not under the data folder."""


def dataset_kind(name: str) -> DatasetKind:
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS)
    return DATASETS[name]


def open_dataset(name: str, data: Path) -> Catalog:
    kind = dataset_kind(name)
    require_writable(cache_root(), "Set FEWSHOT_CACHE to another folder.")
    if not kind.folders:
        return kind.open(name, data)
    for folder in kind.folders:
        if (data / folder / kind.marker).exists():
            return kind.open(name, data / folder)
    raise MissingData(
        f"{name} was not found: {data / kind.folders[0]} should hold {kind.form} "
        f"({kind.marker} is missing). Put it there, or name its parent folder with --data."
    )


def check_fit(catalog: Catalog, config: Config) -> None:
    """Refuses a config whose episodes this data set cannot fill."""
    if config.needs_parts and not catalog.part_names:
        raise Refusal(
            f"{config.method} needs part locations, and {catalog.name} has none. CUB gives them "
            "in parts/parts.txt (lines of `part_id name`) and parts/part_locs.txt (lines of "
            "`image_id part_id x y visible`). Use such data, or a method without parts."
        )
    for split in SPLITS:
        classes = catalog.split(split)
        if len(classes) < config.ways:
            raise Refusal(
                f"{catalog.name}: the {split} split has {len(classes)} classes, and "
                f"ways={config.ways} needs {config.ways}. Add classes or lower ways."
            )
        key = "test_queries" if split == "novel" else "queries"
        queries = getattr(config, key)
        smallest = min(classes, key=lambda each: len(each.images))
        if len(smallest.images) < config.shots + queries:
            raise Refusal(
                f"{catalog.name}: {split} class {smallest.name!r} has {len(smallest.images)} "
                f"images, and shots={config.shots} with {key}={queries} needs "
                f"{config.shots + queries}. Add images, or lower shots or {key}."
            )
