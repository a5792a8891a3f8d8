from dataclasses import dataclass

from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.options import Value, option


@dataclass(frozen=True, kw_only=True)
class FewXATConfig(AgentConfig):
    method = "fewxat"
    revision = 1

    retrain_ratio: float = option(
        1.0,
        "the fresh classifier's training, as a share of the agent's",
        above=0,
        most=100,
        affects_pace=False,
    )
    agent_lr: float = option(
        6e-3, "where agent=dense's cosine schedule starts", above=0, most=1e30, affects_pace=False
    )
    agent_min_crop: float = option(
        0.75, "min_crop while agent=dense trains", above=0, most=1, affects_pace=False
    )

    @property
    def steps(self) -> int:
        return max(1, round(self.retrain_ratio * super().steps))

    def first_stage(self) -> AgentConfig | None:
        if self.reward == "none":
            return None
        if self.agent != "dense":
            return self.as_stage(AgentConfig)
        recipe: dict[str, Value] = {"optimizer": "adam", "lr": self.agent_lr, "schedule": "cosine"}
        return self.as_stage(AgentConfig, init=None, min_crop=self.agent_min_crop, **recipe)

    def choosing_stage(self) -> AgentConfig | None:
        return self.first_stage()

    def unread(self) -> set[str]:
        trains_densely = self.agent == "dense" and self.reward != "none"
        unread = super().unread() | (set() if self.augments else {"agent_min_crop"})
        return unread | (set() if trains_densely else {"agent_lr", "agent_min_crop"})


CONFIG = FewXATConfig
