"""Wrong answers: those whose label is in doubt, and those that are merely hard."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainers.fitting.cross_validation import HeldOut

# A label is in doubt where another class is this many times as probable,
ODDS = 20
# and where its class has this many other groups, most of which are recognised.
FEWEST_WITNESSES = 3


class Suspect(NamedTuple):
    image: Path
    label: str
    # What the other photos make of it, and how surely.
    answer: str
    probability: float


def wrong_answers(
    held_out: HeldOut, sharpness: float, files: list[Path], names: list[str]
) -> tuple[list[Suspect], list[Suspect]]:
    """The likely mislabels and the rest, each with the least probable label first."""
    chances = (sharpness * held_out.logits).log_softmax(dim=-1)
    own = chances.take_along_dim(held_out.truths[:, None], dim=1)[:, 0].numpy()
    best, answers = (each.numpy() for each in chances.max(dim=-1))
    truths, right, cells = held_out.truths.numpy(), held_out.right.numpy(), held_out.cells
    once = 1 / np.bincount(cells)[cells]
    others, recognised = np.bincount(truths, once) - 1, np.bincount(truths, once * right)
    is_known = (others.round() >= FEWEST_WITNESSES) & (recognised > others / 2)
    is_doubted = (best - own >= np.log(ODDS)) & is_known[truths]
    found: tuple[list[Suspect], list[Suspect]] = [], []
    for x in (x for x in np.argsort(own, kind="stable") if not right[x]):
        path, chance = files[held_out.rows[x]], float(np.exp(best[x]))
        found[not is_doubted[x]].append(Suspect(path, names[truths[x]], names[answers[x]], chance))
    return found
