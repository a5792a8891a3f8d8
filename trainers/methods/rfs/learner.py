"""RFS (Tian et al., 2020): logistic regression on frozen features of unit length."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.methods.base_classifier.learner import OnBaseClassifier
from trainers.methods.losses import class_labels
from trainers.methods.rfs.config import RFSConfig

# Each shrinks the error by about a factor of e.
ROUNDS = 20


def logistic_regression(gram: Tensor, targets: Tensor, c: float) -> tuple[Tensor, Tensor]:
    """Minimises c x the summed cross-entropy + half the squared weights, by Nesterov's method.

    The weights are a sum of the examples. Returns their [episodes, n, ways] shares, and the bias.
    """
    curvature = 1 + c * gram.shape[-1] / 2
    momentum = (curvature**0.5 - 1) / (curvature**0.5 + 1)
    # The last row is the bias, which has no penalty.
    ahead = solution = gram.new_zeros(len(gram), len(targets) + 1, targets.shape[-1])
    for _ in range(math.ceil(ROUNDS * curvature**0.5)):
        shares, bias = ahead[:, :-1], ahead[:, -1:]
        errors = c * ((gram @ shares + bias).softmax(dim=-1) - targets)
        gradient = torch.cat([errors + shares, errors.sum(dim=1, keepdim=True)], dim=1)
        previous, solution = solution, ahead - gradient / curvature
        ahead = solution + momentum * (solution - previous)
    return solution[:, :-1], solution[:, -1:]


class RFS(OnBaseClassifier[RFSConfig]):
    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        ways, examples = support.shape[1], F.normalize(support.flatten(1, 2), dim=-1)
        # With a free bias, centring changes no answer, and the solver converges sooner.
        centre = examples.mean(dim=1, keepdim=True)
        examples, queries = examples - centre, F.normalize(queries, dim=-1) - centre
        labels = class_labels(ways, examples.shape[1], support.device)
        targets = torch.eye(ways, device=support.device)[labels]
        shares, bias = logistic_regression(
            examples @ examples.mT, targets, self.config.regression_c
        )
        return queries @ examples.mT @ shares + bias


LEARNER = RFS
