"""Whether a data set has the classes and the images that a config asks for."""

import shlex

from trainers.config import Config
from trainers.data.catalog import SPLITS, Catalog, Split
from trainers.data.episodes import shape_of
from trainers.data.labelled import images_by_split


def way_forward(catalog: Catalog) -> str:
    folder = shlex.quote(catalog.name)
    return f"For a model from any two classes, with no training: python -m trainers.fit {folder}"


def classification_fault(catalog: Catalog) -> str | None:
    if len(catalog.classes) < 2:
        return f"{catalog.name} has 1 class, and classification needs 2. Add classes."
    for each, (training, *_) in zip(catalog.classes, images_by_split(catalog), strict=True):
        if not len(training):
            return (
                f"{catalog.name}: class {each.name!r} has {len(each.images)} images, which leaves "
                "none to train on. Classification needs 3: one to train, one to validate and one "
                "to test. Add images."
            )
    return None


def _split_fault(catalog: Catalog, split: Split, config: Config) -> str | None:
    of_all, classes = config.test_classes == "all", catalog.drawn_from(split, config)
    _, ways, shots, queries = shape_of(catalog, split, config)
    # Each by the option that set it.
    prefix = {"base": "", "validation": "val_", "novel": "test_"}[split]
    ways_key, shots_key, queries_key = (
        prefix + key if getattr(config, prefix + key, None) else key
        for key in ("ways", "shots", "queries")
    )
    if len(classes) < ways:
        other_way = "use task=classification"
        if split == "novel" and config.crosses_domains:
            ways_key, other_way = "test_ways", "list all its classes as novel in a splits.csv"
        return (
            f"{catalog.name}: {'it' if of_all else f'the {split} split'} has {len(classes)} "
            f"classes, and {ways_key}={ways} needs {ways}. Add classes, lower {ways_key}, "
            f"or {other_way}."
        )
    smallest = min(classes, key=lambda each: len(each.images))
    if len(smallest.images) < shots + queries:
        return (
            f"{catalog.name}: {'' if of_all else f'{split} '}class {smallest.name!r} has "
            f"{len(smallest.images)} images, and {shots_key}={shots} with {queries_key}={queries} "
            f"needs {shots + queries}. Add images, or lower {shots_key} or {queries_key}."
        )
    return None


def _leak(catalog: Catalog, config: Config) -> str | None:
    if not catalog.class_leak or config.test_classes == "all":
        return None
    return (
        f"{catalog.class_leak} A few-shot test needs classes that training never saw. Keep "
        "each class in one split, or use these splits as they are with task=classification."
    )


def domain_fault(trained_on: Catalog, tested_on: Catalog, config: Config) -> str | None:
    """Of testing on another data set."""
    seen = {each.name.casefold() for each in trained_on.classes if each.split != "novel"}
    shared = [each.name for each in tested_on.split("novel") if each.name.casefold() in seen]
    if shared and config.learns_from_classes:
        return (
            f"{len(shared)} of {tested_on.name}'s novel classes, such as {shared[0]!r}, are base "
            f"or validation classes of {trained_on.name}. Choose another test_dataset."
        )
    if config.marks_read != "none" and tested_on.part_names != trained_on.part_names:
        return (
            f"{config.method} reads marks of {trained_on.name}'s parts when it is tested, and "
            f"{tested_on.name} does not list the same ones in the same order. Choose options "
            "under which it finds every part itself."
        )
    return _leak(tested_on, config) or _split_fault(tested_on, "novel", config)


def episode_fault(catalog: Catalog, config: Config) -> str | None:
    if leak := _leak(catalog, config):
        return leak
    # Earlier stages are never tested.
    drawn = [(split, x) for x in config.every_stage for split in SPLITS[0 if x.steps else 1 : 2]]
    for split, stage in drawn + [(SPLITS[2], config)] * (not config.crosses_domains):
        if fault := _split_fault(catalog, split, stage):
            return fault
    count = len(catalog.marked_classes(config))
    if config.needs_parts and config.steps and count < config.ways:
        return (
            f"{catalog.name}: {count} of the base classes have an image with marked parts, and "
            f"{config.method} with ways={config.ways} needs that many. Mark more, or lower ways."
        )
    if config.needs_parts and not (config.trains or count):
        return f"{catalog.name}: no base class has an image with marked parts. Mark one."
    return None


def largest_episode(catalog: Catalog, config: Config) -> dict[str, int]:
    """The config's own sizes, lowered to what episodes of all the classes can fill."""
    fewest = min(len(each.images) for each in catalog.classes)
    shots = max(1, min(config.shots, fewest - 1))
    queries = {key: getattr(config, key) for key in ("queries", "test_queries")}
    return {"ways": max(2, min(config.ways, len(catalog.classes))), "shots": shots} | {
        key: max(1, min(count, fewest - shots)) for key, count in queries.items()
    }
