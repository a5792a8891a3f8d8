"""What fitting found out about the photos, and how it is put in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trainers.common.words import counted, listed
from trainers.fitting.fitted import Fitted
from trainers.fitting.verdict.outlook import Answer
from trainers.fitting.verdict.score import Score
from trainers.fitting.verdict.suspects import Suspect
from trainers.scoring.confusion import Confusion

MOST_NAMED = 12


def _some(names: list[str], last: str = "and") -> str:
    rest = [f"{len(names) - MOST_NAMED:,} more"] if names[MOST_NAMED:] else []
    return listed(names[:MOST_NAMED] + rest, last)


def _in_words(score: Score, confusion: Confusion) -> str:
    low, high = score.interval
    words = (
        f"gets about {score.accuracy:.0f} of 100 right when each class counts alike "
        f"(95% interval {low:.0f} to {high:.0f}), where guessing gets {score.guessing:.2g}."
    )
    if missed := [name for name, recall in score.recalls.items() if not recall]:
        count = counted(sum(map(confusion.images_of, missed)), "photo")
        words += f" It finds none of the {count} of {_some(missed)}."
    return words + (" It may be no better than guessing." if low <= score.guessing else "")


@dataclass(frozen=True)
class Fit:
    model: Path
    page: Path
    # The number of examples of each class.
    classes: dict[str, int]
    # Of the held-out answers, photo by photo. None if no class can spare a photo.
    confusion: Confusion | None
    # Accuracy in percent, by the most objects that a class may use.
    curve: dict[int, float]
    # Likely mislabels, the likeliest first.
    suspects: list[Suspect]
    # The photos of each object that has several.
    near_duplicates: list[list[Path]]
    skipped: list[Path]
    warnings: list[str]
    # Of the photos under test/, which are not examples.
    test: Confusion | None = None
    # The same two, with each class counting alike and each group once.
    score: Score | None = None
    test_score: Score | None = None
    # The photos under test/ that share an object or a group with an example.
    left_out: list[Path] = field(default_factory=list)
    # The wrong answers that are no suspects.
    hard: list[Suspect] = field(default_factory=list)
    more_photos: Answer = "cannot tell"
    more_photos_reason: str = "nothing could be measured"
    groups: int = 0
    # Of the classes, in words.
    source: str = ""

    def _weakest(self, score: Score, confusion: Confusion) -> Iterator[str]:
        name = min(score.recalls, key=score.recalls.__getitem__)
        taken = Counter({y: n for (x, y), n in confusion.counts.items() if x == name != y})
        for other, _ in taken.most_common(1):
            yield (
                f"The weakest class is {name}, with {score.recalls[name]:.0f} of 100 right. "
                f"It is most often taken for {other}."
            )

    def _of_the_test(self) -> Iterator[str]:
        if self.test and self.test_score:
            count, covered = self.test.counts.total(), list(self.test_score.recalls)
            only = (
                f", which shows only {_some(covered)}" if len(covered) < len(self.classes) else ""
            )
            words = _in_words(self.test_score, self.test)
            yield f"On {counted(count, 'photo')} of test/{only}, it {words}"
        if self.left_out:
            yield (
                f"The test leaves out {counted(len(self.left_out), 'photo')} of test/ with a twin "
                f"or a group among the examples, such as {self.left_out[0]}."
            )

    def summary(self) -> list[str]:
        photos, score, confusion = sum(self.classes.values()), self.score, self.confusion
        lines = [
            f"It {_in_words(score, confusion)}"
            if score and confusion
            else "Accuracy cannot be measured until a class has photos of two objects or groups.",
            f"The {len(self.classes):,} classes come from {self.source}: "
            f"{_some(list(self.classes))}.",
            *(self._weakest(score, confusion) if score and confusion else ()),
            f"Would more photos help? {self.more_photos.capitalize()}: {self.more_photos_reason}.",
            f"The {photos:,} photos count as {self.groups:,}, since those of one object or group "
            "count once."
            if self.groups < photos
            else f"There are {photos:,} photos, and no two were found to show one object.",
            *self._of_the_test(),
        ]
        if self.suspects:
            image, _, answer, _ = self.suspects[0]
            count = counted(len(self.suspects), "photo")
            lines.append(f"{count} may be mislabelled, such as {image}, which looks like {answer}.")
        return lines + self.warnings


def together(files: list[Path], objects: Iterable[int]) -> list[list[Path]]:
    found = defaultdict(list)
    for path, each in zip(files, objects, strict=True):
        found[each].append(path)
    return [paths for paths in found.values() if len(paths) > 1]


def warnings_about(fitted: Fitted, score: Score | None) -> list[str]:
    warnings, learner, names = (
        [fitted.calibration.warning],
        fitted.learner,
        fitted.examples.by_class,
    )
    if score and (untested := [name for name in names if name not in score.recalls]):
        warnings.append(
            f"The accuracy leaves out {_some(untested)}: a class needs two objects or groups."
        )
    unseen = fitted.examples.embedded[0, : len(learner.part_names), -1].isnan().tolist()
    if lost := [name for name, absent in zip(learner.part_names, unseen, strict=True) if absent]:
        warnings.append(f"No marked photo shows {listed(lost, 'or')}, which then has no say.")
    return [each for each in warnings if each]
