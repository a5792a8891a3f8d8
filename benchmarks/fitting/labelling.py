"""`python -m benchmarks.fitting.labelling DIR`: the page's choice of photos, beside random ones.

Each split hides a third of the objects. The true labels stand in for a user, who answers the page's
questions about the rest one by one. Accuracy is on the hidden photos.
"""

import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from benchmarks.own_photos import encoded, spread
from trainers.common.commands import run_command
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.fitting.fitted import Fitted
from trainers.labelling.guesses import Features, Guesses
from trainers.labelling.labels_file import Label

LARGE_PILE = 10_000


class Split:
    def __init__(self, fitted: Fitted, seed: int) -> None:
        examples, self.rng = fitted.examples, np.random.default_rng(seed)
        objects = self.rng.permutation(examples.objects.unique().numpy())
        is_hidden = np.isin(examples.objects, objects[: len(objects) // 3])
        rows, labels = self.rng.permutation(np.flatnonzero(~is_hidden)), np.array(examples.labels)
        self.pile, self.truths = Features(fitted.learner, examples.embedded[rows]), labels[rows]
        hidden = np.flatnonzero(is_hidden)
        self.hidden = fitted.learner.deciding(examples.embedded[hidden]), labels[hidden]

    def accuracy(self, guesses: Guesses) -> float:
        features, truths = self.hidden
        best = np.zeros(len(truths), int)
        if guesses.can_guess:
            best = guesses.boundary.scores(features).sum(dim=1).argmax(dim=1).numpy()
        return 100 * float(np.mean(np.array(guesses.classes)[best] == truths))

    def at_random(self, count: int) -> Guesses:
        return Guesses(self.pile, {photo: Label(self.truths[photo]) for photo in range(count)})

    def as_asked(self, most: int) -> list[Guesses]:
        """With no label, with one, and so on."""
        steps = [Guesses(self.pile, {})]
        while len((last := steps[-1]).labels) < most:
            ((photo, is_random),) = last.questions(1)
            label = Label(self.truths[photo], last.guess(photo) if is_random else "")
            steps.append(Guesses(self.pile, {**last.labels, photo: label}))
        return steps

    def is_told_truly(self, guesses: Guesses) -> float:
        """Whether the accuracy on the rest of the pile is at least what the page says."""
        if not guesses.latest_checks:
            return np.nan
        right = [self.truths[x] == name for name, some in guesses.by_class.items() for x in some]
        return float(guesses.least_accuracy() - 1e-6 <= 100 * np.mean(right))


def seconds_a_label(fitted: Fitted, count: int) -> float:
    """CPU time, on a large pile that repeats the folder's photos."""
    rows = np.random.default_rng(0).integers(len(fitted.examples.labels), size=LARGE_PILE)
    pile, truths = Features(fitted.learner, fitted.examples.embedded[rows]), fitted.examples.labels
    labels = {x: Label(truths[rows[x]], truths[0] * (x % 3 == 0)) for x in range(count)}
    started, guesses = time.process_time(), Guesses(pile, labels)
    guesses.questions(6), guesses.verdict(), guesses.by_class
    return time.process_time() - started


@torch.no_grad()
def labelling(
    root: Path,
    labels: Annotated[list[int], typer.Option(help="After how many to measure.")],
    splits: int = 20,
    seed: Annotated[int, typer.Option(help="The settings were chosen with 0 to 59.")] = 100,
) -> None:
    fitted = encoded(root, DEFAULT_ENCODER, "whole_photo")
    runs = [(x := Split(fitted, seed + n), x.as_asked(max(labels))) for n in range(splits)]
    for count in labels:
        ours = np.array([split.accuracy(steps[count]) for split, steps in runs])
        chance = np.array([split.accuracy(split.at_random(count)) for split, _ in runs])
        held = np.mean([split.is_told_truly(steps[count]) for split, steps in runs])
        helps = Counter(steps[count].still_helps() for _, steps in runs)
        print(
            f"{count:4} labels: ours {spread(ours)}, random {spread(chance)}, lead "
            f"{spread(ours - chance)}; its bound holds in {held:.0%}; more help: {dict(helps)}"
        )
    times = (f"{seconds_a_label(fitted, x):.2f} s at {x:,} labels" for x in (50, 500, 5000))
    print(f"With {LARGE_PILE:,} photos, the model follows in {', '.join(times)}.")


if __name__ == "__main__":
    run_command(labelling)
