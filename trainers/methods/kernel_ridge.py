"""Kernel ridge regression onto the classes, which is solved exactly and so needs no training.

A class's score is a weighted sum of a photo's likenesses to the examples. Unlike a prototype, it
allows for a class that has several looks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# How quickly likeness falls with the cosine. Chosen with `shrinkage`, as docs/methods.md says.
NARROWNESS = 2.0
# The solve takes the cube of their number. Beyond this, the largest classes use only their first.
MOST_EXAMPLES = 5000
SHARPNESSES = (4, 6, 9, 13, 20, 30)


def _likeness(first: Tensor, second: Tensor) -> Tensor:
    return (first @ second.mT).sub_(1).mul_(NARROWNESS).exp_()


class Boundary(NamedTuple):
    """One for each concept. Features have length 1."""

    examples: Tensor  # [concepts, examples, features]
    weights: Tensor  # [concepts, examples, classes]

    def scores(self, features: Tensor) -> Tensor:
        """[n, concepts, features] to [n, concepts, classes]."""
        return (_likeness(features.transpose(0, 1), self.examples) @ self.weights).transpose(0, 1)

    def terms(self, features: Tensor) -> Tensor:
        """One photo's [concepts, features] to [examples, classes], whose sum is its scores."""
        return (_likeness(features[:, None], self.examples).mT * self.weights).sum(dim=0)


def first_in_turn(labels: Tensor, most: int | None = None) -> Tensor:
    """The rows of the examples that decide: all, or else each class's first, taken in turn."""
    counts, rows = labels.bincount(), torch.arange(len(labels), device=labels.device)
    if len(labels) <= (most := max(most or MOST_EXAMPLES, len(counts))):
        return rows
    turns, by_class = torch.empty_like(rows), labels.argsort(stable=True)
    turns[by_class] = rows - (counts.cumsum(dim=0) - counts)[labels[by_class]]
    return turns.argsort(stable=True)[:most]


def _members(labels: Tensor, classes: int, like: Tensor) -> Tensor:
    return (labels[:, None] == torch.arange(classes, device=labels.device)).to(like.dtype)


def _system(examples: Tensor, members: Tensor, shrinkage: float) -> Tensor:
    sizes, system = members.sum(dim=0), _likeness(examples, examples)
    system.diagonal().add_(shrinkage * members @ sizes / sizes.mean())
    return system


def _surprise(inverse: Tensor, weights: Tensor, members: Tensor, counted: Tensor) -> Tensor:
    """How badly each counted example's class is foretold from the others, at the best sharpness."""
    left_out = members - weights / inverse.diagonal()[:, None]
    sharpened = (each * left_out for each in SHARPNESSES)
    return torch.stack(
        [-(x.log_softmax(dim=-1) * members * counted).sum() for x in sharpened]
    ).min()


def kernel_ridge(
    features: Tensor, labels: Tensor, classes: int, shrinkage: float, rivals: bool = False
) -> Boundary:
    """From [n, concepts, features], of which every class has some. Each class counts alike.

    Concepts count alike too, unless they are `rivals`. Those share the say by how well they
    foretell the examples, and the first has it all where nothing can be foretold.
    """
    if len(labels) > MOST_EXAMPLES:
        features, labels = features[kept := first_in_turn(labels)], labels[kept]
    members, examples = _members(labels, classes, features), features.transpose(0, 1)
    counted, weights, surprises = members.sum(dim=0) > 1, [], []
    for each in examples:
        system = _system(each, members, shrinkage)
        if rivals:
            weights.append((inverse := torch.linalg.inv_ex(system).inverse) @ members)
            surprises.append(_surprise(inverse, weights[-1], members, counted))
        else:
            weights.append(torch.linalg.solve_ex(system, members).result)
    if not rivals:
        return Boundary(examples, torch.stack(weights) / len(weights))
    is_first = torch.arange(len(weights), device=labels.device) == 0
    says = torch.stack(surprises).neg().where(is_first | counted.any(), -torch.inf).softmax(dim=0)
    return Boundary(examples, torch.stack(weights) * says[:, None, None])


def scores_without(
    boundary: Boundary, labels: Tensor, shrinkage: float, rounds: Sequence[tuple[Tensor, Tensor]]
) -> list[Tensor]:
    """What the boundary would answer if it lacked some examples, with no solving again.

    A round is their rows, and [n, concepts, features] to score. Each gives [n, classes].
    """
    members = _members(labels, boundary.weights.shape[-1], boundary.weights)
    totals = [members.new_zeros(len(asked), members.shape[1]) for _, asked in rounds]
    for concept, (examples, weights) in enumerate(zip(*boundary, strict=True)):
        inverse = torch.linalg.inv_ex(_system(examples, members, shrinkage)).inverse
        for total, (rows, asked) in zip(totals, rounds, strict=True):
            owed = torch.linalg.solve_ex(inverse[rows][:, rows], weights[rows]).result
            total += _likeness(asked[:, concept], examples) @ (weights - inverse[:, rows] @ owed)
    return totals
