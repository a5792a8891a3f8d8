from dataclasses import dataclass

from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.options import option


@dataclass(frozen=True, kw_only=True)
class FewXATConfig(AgentConfig):
    method = "fewxat"
    revision = 1

    retrain_ratio: float = option(
        1.0, "the fresh classifier's episodes, as a share of train_episodes", above=0, most=100
    )

    @property
    def steps(self) -> int:
        return max(1, round(self.retrain_ratio * self.train_episodes))

    def first_stage(self) -> AgentConfig:
        return self.as_stage(AgentConfig)


CONFIG = FewXATConfig
