"""Which photos are most worth labelling: those that stand for many that the model is unsure of."""

import math

import torch
from torch import Tensor

# Each choice compares them all with one another.
MOST_CANDIDATES = 1500


def worth_labelling(
    features: Tensor, labelled: list[int], candidates: list[int], doubt: Tensor, count: int
) -> list[int]:
    """Greedy facility location. `features` have length 1, and `doubt` weighs each photo."""
    rows = candidates[:MOST_CANDIDATES]
    if not rows:
        return []
    likeness, weights = (features[rows] @ features[rows].T).exp_(), doubt[rows]
    covered = torch.full((len(rows),), math.exp(-1))
    if labelled:
        covered = (features[rows] @ features[labelled].T).amax(dim=1).exp()
    chosen: list[int] = []
    for _ in range(min(count, len(rows))):
        gains = (likeness - covered).clamp_(min=0) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = torch.maximum(covered, likeness[chosen[-1]])
    return [rows[each] for each in chosen]
