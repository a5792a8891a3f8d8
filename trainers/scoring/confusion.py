"""How a model did on labelled photos."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trainers.storage.records import Z95


def wilson(percent: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share, which holds for small counts too."""
    share, pull = percent / 100, Z95**2 / count
    half = math.sqrt(pull * max(0, share * (1 - share)) + pull**2 / 4)
    return 100 * (share + pull / 2 - half) / (1 + pull), 100 * (share + pull / 2 + half) / (
        1 + pull
    )


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    # By true class and answer.
    counts: Counter[tuple[str, str]]
    # How many images each group has, such as the frames of a burst. Empty if each stands alone.
    group_sizes: tuple[int, ...] = field(default=(), compare=False)

    @cached_property
    def _sizes(self) -> Counter[str]:
        return Counter(truth for truth, _ in self.counts.elements())

    def images_of(self, label: str) -> int:
        return self._sizes[label]

    @property
    def recalls(self) -> dict[str, float]:
        """In percent, for each class that has images."""
        sizes = {label: self.images_of(label) for label in self.labels}
        return {label: 100 * self.counts[label, label] / n for label, n in sizes.items() if n}

    @property
    def accuracy(self) -> float:
        return 100 * sum(self.counts[each, each] for each in self.labels) / self.counts.total()

    @property
    def interval(self) -> tuple[float, float]:
        """A group tells no more than one image does."""
        total = self.counts.total()
        return wilson(self.accuracy, total**2 / (sum(x**2 for x in self.group_sizes) or total))

    def print(self, console: Console) -> None:
        numbers = [str(number) for number in range(1, len(self.labels) + 1)]
        table = Table("true class", box=box.SIMPLE_HEAD, collapse_padding=True)
        for heading in ("images", "recall", *numbers):
            table.add_column(heading, justify="right")
        recalls, (low, high) = self.recalls, self.interval
        for number, label in zip(numbers, self.labels, strict=True):
            recall = f"{recalls[label]:.1f}%" if label in recalls else "-"
            answers = (str(self.counts[label, answer]) for answer in self.labels)
            table.add_row(Text(f"{number} {label}"), str(self.images_of(label)), recall, *answers)
        # However wide, since a cut figure would be a wrong one.
        console.width = 10_000
        console.print(table)
        console.print(
            f"The numbered columns count the answers. Accuracy {self.accuracy:.1f}% "
            f"(95% interval {low:.1f} to {high:.1f}, for these examples) on "
            f"{self.counts.total():,} images; mean recall "
            f"{sum(recalls.values()) / len(recalls):.1f}%; {len(self.labels)} classes.",
            highlight=False,
        )
