from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from trainers.config import DistanceFreeConfig
from trainers.options import Value, option


@dataclass(frozen=True, kw_only=True)
class BaselinePPConfig(DistanceFreeConfig):
    method = "baselinepp"
    revision = 2
    earlier_revisions = (1,)
    trains_on_batches = True

    cosine_scale: float = option(2.0, "multiplies cosines", above=0, paper=2.0)
    head_lr: float = option(
        0.01,
        "learning rate of an episode's new head",
        above=0,
        most=1e6,
        paper=0.01,
        affects_pace=False,
    )
    head_sgd: Literal["authors", "plain"] = option(
        "authors",
        "that head's SGD: with its authors' dampening and weight decay, or with neither",
        paper="authors",
        omitted_at="authors",
        affects_pace=False,
    )

    @classmethod
    def as_saved(cls, options: Mapping[str, Value]) -> dict[str, Value]:
        # head_lr came with revision 2.
        first: dict[str, Value] = {"head_lr": 0.01, "head_sgd": "plain"}
        return super().as_saved(options if "head_lr" in options else first | dict(options))


CONFIG = BaselinePPConfig
