"""Probabilities that mean something, and a threshold for photos of none of the classes."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from trainers.errors import Refusal
from trainers.fitting.cross_validation import SEED, HeldOut

FEWEST_ANSWERS = 20
# Of the logarithm of the sharpness, before any answer is seen. It steadies a fit to few.
PRIOR_DEVIATION = 0.5


@dataclass(frozen=True)
class Calibration:
    # Multiplies the logits.
    sharpness: float
    # Of one held-out example from each group of each class, in rising order.
    familiarity: list[float]
    # Whether enough could be held out for its probabilities to be given.
    is_sound: bool = True

    @classmethod
    def of(cls, held_out: HeldOut | None) -> "Calibration":
        if not held_out:
            return cls(1.0, [], is_sound=False)
        cells = held_out.cells
        order = np.random.default_rng(SEED).permutation(len(cells))
        one_each = order[np.unique(cells[order], return_index=True)[1]]
        familiarity = sorted(held_out.familiarity[one_each].tolist())
        if len(familiarity) < FEWEST_ANSWERS:
            return cls(1.0, familiarity, is_sound=False)
        logits, right = held_out.logits, held_out.right.float()
        once = torch.from_numpy(1 / np.bincount(cells)[cells]).float()

        def cost(logarithm: float) -> float:
            # Of the answer being right, which is what the probability speaks of.
            confidence = (
                (math.exp(logarithm) * logits).softmax(dim=-1).amax(dim=-1).clamp(max=0.999)
            )
            surprise = F.binary_cross_entropy(confidence, right, once, reduction="sum")
            return float(surprise) + (logarithm / PRIOR_DEVIATION) ** 2 / 2

        rough = min(np.linspace(-4, 4, 17), key=cost)
        return cls(math.exp(min(rough + np.linspace(-0.5, 0.5, 21), key=cost)), familiarity)

    @property
    def warning(self) -> str | None:
        if len(self.familiarity) >= FEWEST_ANSWERS:
            return None
        outcome = "Read the probabilities only as a ranking"
        return (
            f"There are too few photos to calibrate: {len(self.familiarity)} objects or groups "
            f"could be held out, and that takes {FEWEST_ANSWERS}. "
            f"{outcome if self.is_sound else 'Its answers therefore have no probability'}."
        )

    def threshold(self, rate: float) -> float:
        """A new photo of a known class falls below it at most that often, on average."""
        if not 0 < rate < 1:
            raise Refusal(f"The rate of false rejections is a share such as 0.05, not {rate:g}.")
        # The new photo is as likely to hold any rank among the held-out ones as any other.
        if not (rank := math.floor(rate * (len(self.familiarity) + 1) + 1e-9)):
            raise Refusal(
                f"There are too few photos to answer unknown with {rate:.1%} false rejections: "
                f"{len(self.familiarity)} objects or groups could be held out, "
                f"and that takes {math.ceil(1 / rate) - 1}. Add photos, or raise "
                "--false-rejections."
            )
        return self.familiarity[min(rank, len(self.familiarity)) - 1]
