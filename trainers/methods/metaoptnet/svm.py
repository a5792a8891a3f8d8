"""A batch of Crammer-Singer SVMs, solved in the dual and differentiable in their features.

With H the support's Gram matrix plus the identity, and y[m, i] 1 where image i is of class m:

    minimise  sum over m of  a[m] H a[m] / 2 - y[m] a[m]
    such that a <= C y, and each image's a sums to 0 over the classes.
"""

import torch
from torch import Tensor

ITERATIONS = 40
# Each iteration aims at this share of the duality gap, down to LEAST_GAP of the solution's size.
CENTRING = 0.1
LEAST_GAP = 1e-9
# How far toward a bound one step may go.
BOUNDARY = 0.99
# Beside huge features the identity is lost to rounding, and duplicates would make H singular.
LEAST_RIDGE = 1e-8


class _Newton:
    """Solves (H + diag(barrier[m])) step[m] + multiplier = force[m], with steps summing to 0."""

    def __init__(self, hessian: Tensor, barrier: Tensor) -> None:
        self.inverses = torch.linalg.inv_ex(hessian[:, None] + barrier.diag_embed()).inverse
        self.coupling = torch.linalg.inv_ex(self.inverses.sum(dim=1, keepdim=True)).inverse

    def step(self, force: Tensor) -> Tensor:
        free = self.inverses @ force[..., None]
        multiplier = self.coupling @ free.sum(dim=1, keepdim=True)
        step: Tensor = free - self.inverses @ multiplier
        return step.squeeze(-1)


@torch.no_grad()
def _interior_point(hessian: Tensor, targets: Tensor, c: float) -> tuple[Tensor, _Newton]:
    """A fixed number of primal-dual steps, so that a GPU never waits for the host."""
    # The solution's size if the features are independent. If they are not, it can be up to C.
    size = (1 / hessian.amax(dim=(1, 2), keepdim=True)).clamp(max=c)
    duals = (c * (targets - 1 / len(targets))).expand(len(hessian), -1, -1)
    slacks = c * targets - duals
    prices = (targets - duals @ hessian).abs().amax(dim=(1, 2), keepdim=True) * c / slacks
    for _ in range(ITERATIONS):
        gap = (prices * slacks).mean(dim=(1, 2), keepdim=True)
        aim = torch.maximum(CENTRING * gap, LEAST_GAP * size)
        step = _Newton(hessian, prices / slacks).step(targets - duals @ hessian - aim / slacks)
        price_step = (aim + prices * step) / slacks - prices
        closing = torch.maximum(step / slacks, -price_step / prices).amax(dim=(1, 2), keepdim=True)
        length = BOUNDARY / closing.clamp(min=BOUNDARY)
        duals, slacks = duals + length * step, slacks - length * step
        prices = prices + length * price_step
    return duals, _Newton(hessian, prices / slacks)


def solve_dual(gram: Tensor, ways: int, c: float) -> Tensor:
    """a as [episodes, ways, n], from the [episodes, n, n] Gram matrix of images class by class."""
    count = gram.shape[-1]
    identity = torch.eye(count, dtype=gram.dtype, device=gram.device)
    targets = identity[:ways, :ways].repeat_interleave(count // ways, dim=1)
    ridge = (LEAST_RIDGE * gram.detach().amax(dim=(1, 2), keepdim=True)).clamp(min=1)
    duals, newton = _interior_point(gram.detach() + ridge * identity, targets, c)
    # Adds zero, and the optimum's derivative by the implicit function theorem.
    return duals - newton.step(duals @ (gram - gram.detach()))


def svm_scores(support: Tensor, queries: Tensor, c: float) -> Tensor:
    """[episodes, ways, shots, features] and [episodes, n, features] to [episodes, n, ways]."""
    # The solver needs float64, which Apple's GPUs lack.
    device = torch.device("cpu") if support.is_mps else support.device
    images = support.flatten(1, 2).to(device).double()
    weights = solve_dual(images @ images.mT, support.shape[1], c) @ images
    return (queries.to(device).double() @ weights.mT).to(queries.dtype).to(queries.device)
