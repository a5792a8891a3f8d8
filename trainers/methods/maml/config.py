from dataclasses import dataclass
from typing import Literal

from trainers.config import DistanceFreeConfig
from trainers.options import Role, option


@dataclass(frozen=True, kw_only=True)
class MAMLConfig(DistanceFreeConfig):
    method = "maml"
    revision = 1
    # Batch norm takes its statistics from the queries, at test too.
    transductive = True
    has_fixed_ways = True

    inner_steps: int = option(5, "SGD steps on the support", least=1, most=1000, paper=5)
    test_inner_steps: int | None = option(
        None,
        "those steps in the test; auto is inner_steps",
        role=Role.SCORING,
        least=1,
        most=1000,
        omitted_at=None,
    )
    inner_lr: float = option(0.01, "learning rate of those steps", above=0, paper=0.01)
    order: Literal["second", "first"] = option(
        "second", "whether gradients flow through the inner gradients", paper="second"
    )
    meta_batch: int = option(4, "episodes in an update", least=1, most=1000, paper=4)

    def unread(self) -> set[str]:
        same = self.test_inner_steps == self.inner_steps
        # The fused kernels have no second derivative, and cannot run episodes side by side.
        return super().unread() | {"kernels"} | ({"test_inner_steps"} if same else set())

    def reads(self, name: str) -> bool:
        return name == "test_inner_steps" or super().reads(name)


CONFIG = MAMLConfig
