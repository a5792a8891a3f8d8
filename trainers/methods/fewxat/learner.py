"""FewXAT (Nikpour and Armanfard, 2024): a fresh classifier on the frozen agent's strips."""

from typing import Any

from torch import Tensor

from trainers.methods.base import Learner
from trainers.methods.fewxat.config import FewXATConfig
from trainers.methods.fewxat_agent.learner import make_agent
from trainers.methods.patches import PatchLearner


class FewXAT(PatchLearner[FewXATConfig]):
    def __init__(self, config: FewXATConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.agent = make_agent(config)
        self.freeze(self.agent)

    def inherit(self, first_stage: Learner[Any]) -> None:
        self.agent.load_state_dict(first_stage.get_submodule("agent").state_dict())

    def corners(self, images: Tensor) -> Tensor:
        return self.agent.final_corners(images)

    def paths(self, images: Tensor) -> Tensor:
        return self.agent.paths(images)


LEARNER = FewXAT
