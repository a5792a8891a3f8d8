"""The options of the episodes that train, validate and test. Plain classification reads none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from trainers.config.declarations import Declarations
from trainers.options import Role, Value, option

# Each scoring option with the training option that it follows while it is auto.
TESTED = {"test_dataset": "dataset", "test_ways": "ways", "test_shots": "shots"}
# Each with the option whose value it repeats to no effect.
FOLLOWING = TESTED | {"val_ways": "ways", "val_shots": "shots"}
OF_TRAINING = {"train_episodes", "train_epochs", "epoch_images", "meta_batch", "val_every"}


def tested(options: Mapping[str, Value]) -> dict[str, Value]:
    """Stored options, with the data set, ways and shots of the test in place of the training's."""
    return dict(options) | {key: options.get(test) or options[key] for test, key in TESTED.items()}


@dataclass(frozen=True, kw_only=True)
class EpisodeOptions(Declarations):
    test_classes: Literal["novel", "all"] = option(
        "novel",
        "the classes of the episodes; all is for what does not train",
        omitted_at="novel",
        searchable=False,
    )
    ways: int = option(5, "classes in an episode", least=2, searchable=False)
    shots: int = option(5, "support images a class", least=1, searchable=False)
    queries: int = option(
        16, "queries a class, in training and validation", least=1, searchable=False
    )
    train_episodes: int = option(
        40_000, "training episodes", least=1, most=100_000_000, affects_pace=False
    )
    train_epochs: float | None = option(
        None,
        "passes over the base images, in place of train_episodes",
        above=0,
        most=100_000,
        omitted_at=None,
        affects_pace=False,
        searchable=False,
    )
    epoch_images: int | None = option(
        None,
        "images in one of those passes; auto is all the base images",
        least=1,
        omitted_at=None,
        affects_pace=False,
        searchable=False,
    )
    meta_batch: int = option(1, "episodes in an update", least=1, most=1000, omitted_at=1)
    val_every: int = option(
        400, "training episodes between validations", least=1, affects_pace=False
    )
    val_episodes: int = option(
        600, "episodes in a validation", least=1, most=100_000, searchable=False
    )
    val_ways: int | None = option(
        None,
        "classes in a validation episode; auto is ways, or 5 if the split has too few",
        least=2,
        omitted_at=None,
        searchable=False,
    )
    val_shots: int | None = option(
        None,
        "support images a class in validation; auto is shots",
        least=1,
        omitted_at=None,
        searchable=False,
    )
    logit_scale: float | None = option(
        None,
        "multiplies squared distances; auto is 1/sqrt(embedding size)",
        above=0,
        paper=1.0,
        affects_pace=False,
    )
    test_dataset: str | None = option(
        None,
        "the data set whose novel classes are tested; auto is dataset",
        role=Role.SCORING,
        omitted_at=None,
        searchable=False,
    )
    test_ways: int | None = option(
        None,
        "classes in a test episode; auto is ways",
        role=Role.SCORING,
        least=2,
        omitted_at=None,
        searchable=False,
    )
    test_shots: int | None = option(
        None,
        "support images a class at test; auto is shots",
        role=Role.SCORING,
        least=1,
        omitted_at=None,
        searchable=False,
    )
    test_episodes: int = option(
        600, "test episodes", role=Role.SCORING, least=2, most=100_000, searchable=False
    )
    test_queries: int = option(
        16, "queries a class at test", role=Role.SCORING, least=1, searchable=False
    )
    score_explanations: Literal["no", "yes"] = option(
        "no", "also measure the explanations, if it has any", role=Role.SCORING, omitted_at="no"
    )

    @property
    def tested_ways(self) -> int:
        return self.test_ways or self.ways

    @property
    def tested_shots(self) -> int:
        return self.test_shots or self.shots

    @property
    def episodes_an_update(self) -> int:
        return self.meta_batch

    def unread(self) -> set[str]:
        unread = {key for key in FOLLOWING if getattr(self, key) == getattr(self, FOLLOWING[key])}
        unread |= {"train_episodes"} if self.train_epochs else {"epoch_images"}
        return super().unread() | unread | (set() if self.trains else OF_TRAINING)
