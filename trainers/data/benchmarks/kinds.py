"""The data sets that have names, and the forms in which each is found."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trainers.data.benchmarks.cifar import open_cifar
from trainers.data.benchmarks.cub import open_cub
from trainers.data.benchmarks.download import Archive
from trainers.data.benchmarks.mini_imagenet import open_mini_imagenet
from trainers.data.benchmarks.synthetic import Synthetic, SyntheticDusk
from trainers.data.benchmarks.tiered_imagenet import open_tiered_imagenet
from trainers.data.catalog import Catalog
from trainers.data.photos.class_folders import listed_classes
from trainers.data.photos.photo_catalog import Photos

IMAGENET_FORM = "or ImageNet's train/ folder, as imagenet/train"


@dataclass(frozen=True)
class DatasetKind:
    title: str
    # None if the folder holds no form of it.
    open: Callable[[str, Path], Catalog | None]
    # Its usual folder names under --data. Case and punctuation do not count.
    folders: tuple[str, ...] = ()
    form: str = ""
    # Classes and images in the benchmark as published. Anything else is not comparable.
    full_size: tuple[int, int] | None = None
    image_size: int = 84
    archive: Archive | None = None
    within_imagenet: bool = False
    # False for a set with no split by class.
    few_shot: bool = True


def _cub(title: str, cropped: bool = False) -> DatasetKind:
    # One script makes both, side by side.
    prepared = sorted(["CUB_fewshot_cropped", "CUB_fewshot_raw"], reverse=not cropped)
    return DatasetKind(
        title,
        open_cub,
        ("CUB_200_2011", "cub", "CUB-200", *prepared),
        "CUB_200_2011.tgz, unpacked, or its class folders (images.txt is missing)",
        (200, 11_788),
        archive=Archive(
            "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
            "97eceeb196236b17998738112f37df78",
            "CUB_200_2011",
        ),
    )


def _cifar(title: str) -> DatasetKind:
    return DatasetKind(
        title,
        open_cifar,
        ("cifar100", "cifar-100-python", "CIFAR-FS", "FC100"),
        "cifar-100-python.tar.gz, unpacked, or a folder of images for each class, such as apple/",
        (100, 60_000),
        image_size=32,
        archive=Archive(
            "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
            "eb9058c3a382ffc7106e4002c42a8d85",
            "cifar-100-python",
        ),
    )


def _open_imagenet_subset(name: str, root: Path) -> Photos | None:
    classes = listed_classes(name, root)
    return Photos(name, classes) if classes else None


def _imagenet_subset(title: str, folders: tuple[str, ...], size: tuple[int, int]) -> DatasetKind:
    form = f"a folder of images for each class, such as n02085936/, {IMAGENET_FORM}"
    return DatasetKind(
        title, _open_imagenet_subset, folders, form, size, within_imagenet=True, few_shot=False
    )


DATASETS = {
    "synthetic": DatasetKind("synthetic", lambda name, _: Synthetic(name)),
    "synthetic_dusk": DatasetKind("synthetic dusk", lambda name, _: SyntheticDusk(name)),
    "cub": _cub("CUB"),
    "cub_cropped": _cub("cropped CUB", cropped=True),
    "cub_frn": _cub("CUB in Wertheimer's split"),
    "cub_cropped_frn": _cub("cropped CUB in Wertheimer's split", cropped=True),
    "mini_imagenet": DatasetKind(
        "miniImageNet",
        open_mini_imagenet,
        ("mini-imagenet",),
        "images/ with train.csv, val.csv and test.csv, or a folder of images for each class, "
        f"such as n01532829/, {IMAGENET_FORM}",
        (100, 60_000),
        within_imagenet=True,
    ),
    "tiered_imagenet": DatasetKind(
        "tieredImageNet",
        open_tiered_imagenet,
        ("tiered-imagenet",),
        "train_images.npz with train_labels.pkl, and the same for val and test, or a folder of "
        f"images for each class, such as n01530575/, {IMAGENET_FORM}",
        (608, 779_165),
        within_imagenet=True,
    ),
    "cifar_fs": _cifar("CIFAR-FS"),
    "fc100": _cifar("FC100"),
    "imagenet10": _imagenet_subset("ImageNet-10", ("imagenet-10",), (10, 13_000)),
    "imagenet_dogs": _imagenet_subset(
        "ImageNet-Dogs", ("imagenet-dogs", "imagenet-dog"), (15, 19_500)
    ),
}
