"""What a trial is asked to do, on which data, and on what machine."""

from dataclasses import dataclass
from typing import Literal

from trainers.config.episodes import EpisodeOptions
from trainers.options import Role, option


@dataclass(frozen=True, kw_only=True)
class TaskOptions(EpisodeOptions):
    task: Literal["few-shot", "classification"] = option(
        "few-shot",
        "episodes of new classes, or new images of known classes",
        omitted_at="few-shot",
        searchable=False,
    )
    recipe: str | None = option(
        None,
        "the named set of options that it started from",
        role=Role.RESOURCE,
        omitted_at=None,
        affects_pace=False,
        searchable=False,
    )
    dataset: str = option("cub", "data set", affects_pace=False, searchable=False)
    seed: int = option(
        0,
        "seed of the weights and training episodes",
        least=0,
        most=2**32 - 1,
        affects_pace=False,
        searchable=False,
    )
    epochs: int = option(
        100, "passes over the images in classification", least=1, most=100_000, affects_pace=False
    )
    batch_size: int = option(64, "images in a batch in classification", least=2, most=100_000)
    timed: Literal["no", "yes"] = option(
        "no",
        "run alone on the machine and in one go, for a table of times",
        omitted_at="no",
        affects_pace=False,
        searchable=False,
    )
    other_load: float = option(
        0.25,
        "share of the CPUs that other processes may use in a timed trial",
        least=0,
        most=1,
        affects_pace=False,
        searchable=False,
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto", "auto takes CUDA, then MPS, then the CPU", role=Role.RESOURCE, searchable=False
    )

    @property
    def tested_dataset(self) -> str:
        return self.test_dataset or self.dataset

    @property
    def crosses_domains(self) -> bool:
        return self.tested_dataset != self.dataset

    @property
    def every_dataset(self) -> list[str]:
        return list(dict.fromkeys([self.dataset, self.tested_dataset]))

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    @property
    def splits_by_class(self) -> bool:
        return not self.classifies and self.test_classes == "novel"

    @property
    def steps_a_validation(self) -> int:
        return 1 if self.classifies else self.val_every

    @property
    def takes_labelled_batches(self) -> bool:
        return self.classifies or self.trains_on_batches

    @property
    def images_a_batch(self) -> int:
        """In a labelled batch, or an episode."""
        return self.batch_size if self.classifies else self.ways * (self.shots + self.queries)
