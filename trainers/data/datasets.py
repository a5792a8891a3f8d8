"""Finding a data set under the data folder, and whether it can serve a config."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from trainers.common.cache import cache_root
from trainers.common.files import is_writable, require_writable
from trainers.common.words import listed
from trainers.config import Config
from trainers.data.benchmarks import download
from trainers.data.benchmarks.kinds import DATASETS, DatasetKind
from trainers.data.benchmarks.photo_sizes import shrinking
from trainers.data.capacity import classification_fault, domain_fault, episode_fault, way_forward
from trainers.data.catalog import Catalog
from trainers.data.photos.class_folders import plain_name, shipped_splits, subfolders
from trainers.data.photos.own_folder import OwnPhotos
from trainers.data.photos.photo_catalog import Photos
from trainers.errors import Inapplicable, MissingData, Refusal, unknown

DEFAULT_FOLDER = Path("data")
DATA_OPTIONS = ("dataset", "test_dataset")
IMAGENET_FOLDERS = ("imagenet", "imagenet-1k", "ILSVRC", "ILSVRC2012")
IMAGENET_TRAIN = ("train", "Data/CLS-LOC/train", "ILSVRC/Data/CLS-LOC/train")
PICKLE_SUFFIXES = {".pkl", ".pickle"}


def is_own(name: str) -> bool:
    """Whether it is a user's folder. A benchmark's name is never one, but ./cub is."""
    return name not in DATASETS and (Path(name).name != name or Path(name).is_dir())


def names_own(options: Iterable[Mapping[str, str]]) -> bool:
    return any(is_own(each[key]) for each in options for key in DATA_OPTIONS if key in each)


def dataset_kind(name: str) -> DatasetKind:
    if is_own(name):
        return DatasetKind(name, OwnPhotos)
    if name not in DATASETS:
        raise Refusal(f"{unknown('dataset', name, DATASETS)} No folder here has that name either.")
    return DATASETS[name]


def is_synthetic(name: object) -> bool:
    return name in DATASETS and DATASETS[str(name)].full_size is None


def _named(folders: Iterable[Path], names: tuple[str, ...]) -> list[Path]:
    """In the order of `names`."""
    folders = list(folders)
    return [path for name in names for path in folders if plain_name(path.name) == plain_name(name)]


def _candidates(name: str, data: Path) -> Iterator[Path]:
    kind = dataset_kind(name)
    nearby = [*subfolders(data), data]
    for folder in _named(nearby, kind.folders):
        # Unpacking into a folder of the archive's name nests it.
        yield from (folder, *_named(subfolders(folder), kind.folders))
    if kind.within_imagenet:
        for root in _named(nearby, IMAGENET_FOLDERS):
            yield from (root / train for train in IMAGENET_TRAIN)
        # Many things are called train. ImageNet's has every class.
        for train in (*(data / each for each in IMAGENET_TRAIN), *_named([data], ("train",))):
            if all((train / label).is_dir() for label in shipped_splits(name)):
                yield train
    if kind.archive:
        yield download.spare_folder() / kind.archive.folder


def _pickled_copy(name: str, data: Path) -> Path | None:
    names = tuple(map(plain_name, dataset_kind(name).folders))
    beside = (path for path in data.glob("*") if plain_name(path.name).startswith(names))
    within = (path for folder in _candidates(name, data) for path in folder.glob("*"))
    return min((p for p in (*beside, *within) if p.suffix.lower() in PICKLE_SUFFIXES), default=None)


def open_dataset(name: str, data: Path, here: Path = Path()) -> Catalog:
    """Downloads nothing. A user's folder is named from `here`."""
    require_writable(cache_root(), "Set FEWSHOT_CACHE to another folder.")
    try:
        if name not in DATASETS:
            if not (root := (here / Path(name).expanduser()).absolute()).is_dir():
                dataset_kind(name)
                raise Refusal(f"dataset={name} is not a folder: there is none at {root}.")
            if here.resolve().is_relative_to(root.resolve()):
                raise Refusal(
                    f"dataset={name} holds the working directory, where results would be written "
                    "and then taken for classes. Run the command from outside it."
                )
            return OwnPhotos(name, root)
        kind = DATASETS[name]
        for folder in _candidates(name, data) if kind.folders else [data]:
            if catalog := kind.open(name, folder):
                if isinstance(catalog, Photos) and not catalog.caveat:
                    catalog.add_caveat(shrinking(catalog, kind.image_size))
                return catalog
    except OSError as error:
        raise Refusal(f"Cannot read {error.filename}: {error.strerror}.") from error
    wanted = f"{data / kind.folders[0]} should hold {kind.form}."
    if pickled := _pickled_copy(name, data):
        raise MissingData(
            f"{name} was found only as a pickled copy, {pickled}. Those are never opened: a pickle "
            f"can run code, and hides how its images were prepared. {wanted}"
        )
    raise MissingData(
        f"{name} was not found: {wanted} Put it there, or name its parent folder with --data."
    )


def _obtainable(name: str, data: Path) -> download.Archive | None:
    """Its archive, unless the user has a copy of their own that needs mending."""
    kind = dataset_kind(name)
    if not kind.archive or any((data / kind.archive.folder).glob("*")):
        return None
    return None if _pickled_copy(name, data) else kind.archive


def open_datasets(
    names: Iterable[str], data: Path, fetch: bool, apart: bool = True
) -> dict[str, Catalog]:
    """With `fetch`, downloads what it can, unless another set is missing too.

    `apart` is false if some trial needs two of them, so that none can be run alone.
    """
    names, catalogs, missing = list(names), {}, {}
    for name in names:
        try:
            catalogs[name] = open_dataset(name, data)
        except MissingData as error:
            missing[name] = str(error)
    archives = {name: archive for name in missing if (archive := _obtainable(name, data))}
    if fetch and archives.keys() == missing.keys():
        for name, archive in archives.items():
            try:
                download.unpack(
                    archive, data, data if is_writable(data) else download.spare_folder()
                )
            except MissingData as error:
                missing[name] += f" {error}"
            else:
                catalogs[name] = open_dataset(name, data)
                del missing[name]
    elif fetch:
        missing = {name: missing[name] for name in missing if name not in archives}
    else:
        missing |= {name: f"{missing[name]} A run with --download fetches it." for name in archives}
    if missing:
        rest = ",".join(name for name in names if name not in missing)
        skip = [f"To run the rest, add --only dataset={rest}"] if rest and apart else []
        raise MissingData("\n".join([*missing.values(), *skip]))
    return {name: catalogs[name] for name in names}


def _check_kind(name: str, config: Config, may_be_pretrained: bool) -> None:
    kind = dataset_kind(name)
    if config.pretrained and kind.within_imagenet and not may_be_pretrained:
        raise Inapplicable(
            f"{config.why_pretrained}, and {name}'s test classes are in ImageNet, "
            "which those weights have very likely seen. Use a backbone such as conv4, or name the "
            "row under allow_pretrained in a sweep file."
        )
    if not (config.classifies or kind.few_shot):
        raise Inapplicable(f"{name} has no split by class. Use it with task=classification.")


def check_data(
    catalogs: Mapping[str, Catalog],
    config: Config,
    without_parts: Iterable[str] = (),
    may_be_pretrained: bool = False,
) -> None:
    """As `check_fit`, of the data set that it trains on and the one that it is tested on."""
    check_fit(catalogs[config.dataset], config, without_parts, may_be_pretrained)
    if not config.crosses_domains:
        return
    _check_kind(config.tested_dataset, config, may_be_pretrained)
    # By kind, since some copies number their classes and do not name them.
    if all(dataset_kind(name).within_imagenet for name in config.every_dataset):
        raise Inapplicable(
            f"{listed(config.every_dataset)} are both drawn from ImageNet, and each trains on "
            "classes that the other tests. Choose another test_dataset."
        )
    if fault := domain_fault(catalogs[config.dataset], catalogs[config.tested_dataset], config):
        raise Inapplicable(fault)


def check_fit(
    catalog: Catalog,
    config: Config,
    without_parts: Iterable[str] = (),
    may_be_pretrained: bool = False,
) -> None:
    """Refuses a config that this data set cannot serve.

    `without_parts` are the methods that a sweep could keep if the data has none.
    """
    if config.needs_parts and not catalog.part_names:
        others = ",".join(without_parts)
        remedy = f"add --only method={others}" if others else "a method that needs none"
        raise Inapplicable(
            f"{config.method} needs part locations, and {catalog.name} has none. Your own folder "
            "gives them in parts.csv (columns image,part,x,y), and CUB in parts/parts.txt (lines "
            "of `part_id name`) and parts/part_locs.txt (lines of `image_id part_id x y visible`). "
            f"Use such data, or {remedy}."
        )
    if config.needs_parts and catalog.parts_fault:
        raise Inapplicable(catalog.parts_fault)
    _check_kind(catalog.name, config, may_be_pretrained)
    fault = classification_fault(catalog) if config.classifies else episode_fault(catalog, config)
    if fault:
        raise Inapplicable(f"{fault} {way_forward(catalog)}" if is_own(catalog.name) else fault)
