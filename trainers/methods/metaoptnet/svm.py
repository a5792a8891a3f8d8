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

    def __init__(self, hessian: Tensor, barrier: Tensor, identity: Tensor) -> None:
        systems = torch.addcmul(hessian[:, None], barrier[..., None], identity)
        # They are symmetric, and come column by column. Transposed, they flatten with no copy.
        self.inverses = torch.linalg.inv_ex(systems).inverse.mT
        self.coupling = torch.linalg.inv_ex(self.inverses.sum(dim=1)).inverse

    def step(self, force: Tensor) -> Tensor:
        free = self.inverses @ force[..., None]
        multiplier = self.coupling @ free.sum(dim=1)
        step = torch.baddbmm(free.flatten(1, 2), self.inverses.flatten(1, 2), multiplier, alpha=-1)
        return step.view_as(force)


@torch.no_grad()
def _interior_point(
    hessian: Tensor, targets: Tensor, identity: Tensor, c: float
) -> tuple[Tensor, _Newton]:
    """A fixed number of primal-dual steps, so that a GPU never waits for the host.

    The tensors are tiny, so the time goes with the number of operations, and many are fused.
    """
    # The solution's size if the features are independent. If they are not, it can be up to C.
    least_gap = LEAST_GAP * (1 / hessian.amax(dim=(1, 2), keepdim=True)).clamp(max=c)
    duals = (c * (targets - 1 / len(targets))).expand(len(hessian), -1, -1)
    slacks = c * targets - duals
    prices = (targets - duals @ hessian).abs().amax(dim=(1, 2), keepdim=True) * c / slacks
    # What must stay above zero.
    positive = torch.stack([slacks, prices])
    for _ in range(ITERATIONS):
        slacks, prices = positive
        pairs = prices.flatten(1)[:, None], slacks.flatten(1)[..., None]
        aim = torch.baddbmm(least_gap, *pairs, beta=0, alpha=CENTRING / targets.numel())
        push, barrier = aim.maximum(least_gap) / slacks, prices / slacks
        force = torch.baddbmm(targets - push, duals, hessian, alpha=-1)
        step = _Newton(hessian, barrier, identity).step(force)
        falls = torch.stack([step, torch.addcmul(prices - push, barrier, step, value=-1)])
        closing = (falls / positive).amax(dim=(0, 2, 3), keepdim=True)[0].clamp(min=BOUNDARY)
        duals = torch.addcdiv(duals, step, closing, value=BOUNDARY)
        positive = torch.addcdiv(positive, falls, closing, value=-BOUNDARY)
    return duals, _Newton(hessian, positive[1] / positive[0], identity)


def solve_dual(gram: Tensor, ways: int, c: float) -> Tensor:
    """a as [episodes, ways, n], from the [episodes, n, n] Gram matrix of images class by class."""
    count = gram.shape[-1]
    identity = torch.eye(count, dtype=gram.dtype, device=gram.device)
    targets = identity[:ways, :ways].repeat_interleave(count // ways, dim=1)
    ridge = (LEAST_RIDGE * gram.detach().amax(dim=(1, 2), keepdim=True)).clamp(min=1)
    duals, newton = _interior_point(gram.detach() + ridge * identity, targets, identity, c)
    # Adds zero, and the optimum's derivative by the implicit function theorem.
    return duals - newton.step(duals @ (gram - gram.detach()))


def svm_scores(support: Tensor, queries: Tensor, c: float) -> Tensor:
    """[episodes, ways, shots, features] and [episodes, n, features] to [episodes, n, ways]."""
    # The solver needs float64, which Apple's GPUs lack.
    device = torch.device("cpu") if support.is_mps else support.device
    images = support.flatten(1, 2).to(device).double()
    weights = solve_dual(images @ images.mT, support.shape[1], c) @ images
    return (queries.to(device).double() @ weights.mT).to(queries.dtype).to(queries.device)
