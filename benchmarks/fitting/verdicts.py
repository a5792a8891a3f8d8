"""`python -m benchmarks.fitting.verdicts DIR`: how often what `fit` says turns out to be true.

Each draw takes some objects of each class, as they are or with simulated retakes, and fits them.
The truth is the model's accuracy, with each class counting alike, on all the other objects.
"""

import re
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer
from numpy.typing import NDArray
from PIL import Image

from benchmarks.fitting.retakes import KINDS, write_retakes
from benchmarks.own_photos import CPU, RATE, calibration_error, encoded
from trainers.common.commands import run_command
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.data.twins.alignment import sketch
from trainers.data.twins.search import Sightings, find_twins
from trainers.fitting.calibration import Calibration
from trainers.fitting.cross_validation import CrossValidation
from trainers.fitting.examples import Examples, KeptPhotos
from trainers.fitting.fit_photos import fit_examples
from trainers.fitting.outputs import Outputs
from trainers.fitting.verdict.outlook import WORTHWHILE
from trainers.fitting.verdict.suspects import wrong_answers
from trainers.methods.frozen import FrozenLearner
from trainers.scoring.classifier import FrozenClassifier
from trainers.scoring.new_photos import labelled_photos

Rows = NDArray[np.int64]
# The tiles' files are numbered as they were taken. One tile's exposures lie closer than this.
EXPOSURE, SAME_TILE = re.compile(r"exp\d_num_(\d+)"), 400
DOUBLINGS = 5


def true_objects(stems: list[str]) -> Rows:
    """Of one class, by the names alone, which `fit` does not understand."""
    if not all(found := list(map(EXPOSURE.fullmatch, stems))):
        return np.unique(stems, return_inverse=True)[1]
    numbers = np.array([int(each[1]) for each in found if each])
    order = np.sort(numbers)
    return np.searchsorted(order[1:][np.diff(order) > SAME_TILE], numbers, side="right")


class Outcome(NamedTuple):
    printed: float
    truth: float
    is_covered: bool
    # Groups that were found, for each true object.
    groups: float
    answer: str
    # From twice the objects. NaN where the folder has too few.
    gain: float
    # In percent, and NaN where they are not offered.
    rejected: float
    calibration_error: float
    # Suspects among the true labels, and whether a planted wrong label is one.
    accused: int
    is_caught: bool


class Pile:
    def __init__(self, learner: FrozenLearner[Any], examples: Examples) -> None:
        self.learner, self.examples = learner, examples
        names = [[*Path(each).stem.split("~"), "clean"] for each in examples.files]
        stems, self.kinds = (np.array([each[n] for each in names]) for n in (0, 1))
        self.classes, self.objects = list(examples.by_class.values()), np.zeros(len(stems), int)
        for rows in self.classes:
            self.objects[rows] = rows[0] + true_objects(stems[rows].tolist())
        self.labels = np.repeat(np.arange(len(self.classes)), list(map(len, self.classes)))
        photos = KeptPhotos(learner, CPU, examples)
        self.sketches = np.stack(
            [sketch(Image.fromarray(photos.square(x)[0])) for x in range(len(stems))]
        )

    def draw(self, count: int, kind: str, rng: np.random.Generator) -> Rows:
        """Every photo of `count` objects of each class. A third of its objects always stay new."""
        chosen = []
        for rows in self.classes:
            most = 2 * len(np.unique(self.objects[rows])) // 3
            offered = np.unique(self.objects[rows[self.kinds[rows] == kind]])
            chosen += rng.permutation(offered)[: min(count, most)].tolist()
        return np.flatnonzero(np.isin(self.objects, chosen) & np.isin(self.kinds, ["clean", kind]))

    def with_twins(self, rows: Rows) -> Examples:
        some = self.examples.take(rows)
        features = self.learner.characteristic(some.embedded).flatten(1).numpy()
        files, times = list(map(Path, some.files)), np.full(len(rows), np.nan)
        seen = Sightings(files, some.labels, some.hashes, self.sketches[rows], times, features)
        objects = torch.from_numpy(find_twins(seen))
        return replace(some, objects=objects, groups=objects)

    def new_to(self, rows: Rows) -> Rows:
        return np.flatnonzero((self.kinds == "clean") & ~np.isin(self.objects, self.objects[rows]))

    def mean(self, values: torch.Tensor, rows: Rows) -> float:
        """In percent. Each class counts alike, and each object once."""
        once, labels = 1 / np.bincount(self.objects[rows])[self.objects[rows]], self.labels[rows]
        return 100 * float(
            np.mean(np.bincount(labels, once * values.numpy()) / np.bincount(labels, once))
        )

    def accuracy(self, known: Rows, asked: Rows) -> float:
        embedded, labels = self.examples.embedded, torch.from_numpy(self.labels)
        boundary = self.learner.boundary(embedded[known], labels[known], len(self.classes))
        guesses = self.learner.shares(boundary, embedded[asked]).sum(dim=1).argmax(dim=-1)
        return self.mean(guesses == labels[asked], asked)

    def gain(self, rows: Rows, rng: np.random.Generator) -> float:
        """From as many objects again. A class that runs short keeps one back to be asked about."""
        new, gains = self.new_to(rows), []
        had = [len(np.unique(self.objects[rows[self.labels[rows] == x]])) for x in set(self.labels)]
        left = [np.unique(self.objects[new[self.labels[new] == x]]) for x in set(self.labels)]
        if sum(len(x) > n for x, n in zip(left, had, strict=True)) < 0.8 * len(had):
            return np.nan
        for _ in range(DOUBLINGS):
            more = [
                rng.permutation(x)[: min(n, len(x) - 1)] for x, n in zip(left, had, strict=True)
            ]
            is_added = np.isin(self.objects[new], np.concatenate(more))
            doubled, asked = np.concatenate([rows, new[is_added]]), new[~is_added]
            gains.append(self.accuracy(doubled, asked) - self.accuracy(rows, asked))
        return float(np.mean(gains))

    def _is_caught(self, examples: Examples, rng: np.random.Generator) -> bool:
        """One object gets the label of another class."""
        row, labels = rng.integers(len(examples.labels)), np.array(examples.labels, object)
        is_moved = (examples.objects == examples.objects[row]).numpy()
        labels[is_moved] = rng.choice(sorted({*labels} - {labels[row]}))
        spoilt = replace(examples, labels=labels.tolist()).take(labels.argsort(kind="stable"))
        held_out = CrossValidation(self.learner, spoilt).held_out()
        assert held_out
        files, names = list(map(Path, spoilt.files)), list(spoilt.by_class)
        suspects, _ = wrong_answers(held_out, Calibration.of(held_out).sharpness, files, names)
        return Path(examples.files[row]) in {each.image for each in suspects}

    def outcome(self, count: int, kind: str, rng: np.random.Generator) -> Outcome:
        rows = self.draw(count, kind, rng)
        examples, new = self.with_twins(rows), self.new_to(rows)
        fitted, fit = fit_examples(self.learner, examples, Path(), Outputs(*[Path()] * 3))
        classifier: FrozenClassifier = fitted.classifier(CPU)
        embedded, calibration = self.examples.embedded[new], fitted.calibration
        sure, guesses = classifier.shares(embedded).sum(dim=1).softmax(dim=-1).max(dim=-1)
        right, rejected = guesses == torch.from_numpy(self.labels[new]), np.nan
        if len(calibration.familiarity) + 1 >= 1 / RATE:
            rejected = self.mean(
                classifier.familiarity(embedded) < calibration.threshold(RATE), new
            )
        assert fit.score
        (low, high), truth = fit.score.interval, self.mean(right, new)
        return Outcome(
            fit.score.accuracy,
            truth,
            low - 1e-6 <= truth <= high + 1e-6,
            fit.groups / len(np.unique(self.objects[rows])),
            fit.more_photos,
            self.gain(rows, rng),
            rejected,
            calibration_error(sure, right) if calibration.is_sound else np.nan,
            len(fit.suspects),
            self._is_caught(examples, rng),
        )


def summary(outcomes: list[Outcome]) -> str:
    columns = {x: np.array([getattr(each, x) for each in outcomes]) for x in Outcome._fields}
    answer, gain, rejected = columns["answer"], columns["gain"], columns["rejected"]
    wrong = np.where(gain >= WORTHWHILE, answer == "no", answer == "yes") & ~np.isnan(gain)
    means = {x: np.ma.masked_invalid(y * 1.0).mean() for x, y in columns.items() if x != "answer"}
    return (
        " ".join(f"{x} {y:.2f}" for x, y in means.items() if y is not np.ma.masked)
        + f"; rejected within 5 points in {(abs(rejected - 100 * RATE) <= 5).sum()} of "
        f"{np.isfinite(rejected).sum()}; {dict(Counter(answer.tolist()))}, wrong in "
        f"{wrong.sum()} of {np.isfinite(gain).sum()}"
    )


def report(pile: Pile, objects: list[int], draws: int, seed: int) -> None:
    everything = []
    for count in objects:
        for number, kind in enumerate(("clean", *KINDS)):
            rng = np.random.default_rng([seed, count, number])
            everything += (outcomes := [pile.outcome(count, kind, rng) for _ in range(draws)])
            print(f"{count} objects a class, {kind}: {summary(outcomes)}", flush=True)
    print(f"All {len(everything)} draws: {summary(everything)}")


@torch.no_grad()
def verdicts(
    root: Path,
    objects: Annotated[list[int], typer.Option(help="Of each class, in a draw.")],
    retaken: Annotated[int, typer.Option(help="How many photos of a class get retakes.")],
    draws: int = 10,
    seed: Annotated[int, typer.Option(help="The thresholds were chosen with 0 and 1.")] = 2,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_retakes(labelled_photos(root).classes, retaken, Path(scratch))
        fitted = encoded(Path(scratch), DEFAULT_ENCODER, "whole_photo")
    report(Pile(fitted.learner, fitted.examples), objects, draws, seed)


if __name__ == "__main__":
    run_command(verdicts)
