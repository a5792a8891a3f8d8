from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from trainers.config import Config
from trainers.errors import Inapplicable
from trainers.options import Value, option

# Of training the agent together with a classifier of its strips.
JOINT_OPTIONS = ("alpha", "beta", "gamma", "entropy", "contrastive_views", "temperature")


@dataclass(frozen=True, kw_only=True)
class AgentConfig(Config):
    """FewXAT's first stage: the agent, trained together with a classifier that rewards it."""

    method = "fewxat_agent"
    revision = 1
    can_classify = True
    explains_by = "patches"
    variants = ({"agent": "dense"},)

    step_size: int = option(3, "b: pixels that a patch moves in a step", least=1, most=512)
    num_steps: int = option(20, "K: steps that the agent takes", least=1, most=250)
    alpha: float = option(2.0, "weight of the policy loss", least=0, affects_pace=False)
    beta: float = option(0.1, "weight of the contrastive loss", least=0, affects_pace=False)
    gamma: float = option(1.0, "weight of the ProtoNet loss", least=0, affects_pace=False)
    reward: Literal["image", "paper", "none"] = option(
        "image",
        "each image's own result, a validation batch's accuracy, or no training",
        paper="paper",
    )
    agent: Literal["contrast", "map", "dense", "paper"] = option(
        "contrast",
        "start from a prior, learn by reward or from every place at once, or the paper's network",
        paper="paper",
    )
    contrast_weight: float = option(
        20.0, "weight of agent=contrast's prior against its learnt scores", least=0, most=1000
    )
    entropy: float = option(0.1, "weight of the policy's entropy bonus", least=0, paper=0.0)
    overlap_penalty: float = option(
        10.0, "how strongly a patch avoids covering an earlier one", least=0, paper=0.0
    )
    contrastive_views: int = option(
        2, "how many of a strip's 12 views a step uses", least=2, most=12, paper=12
    )
    temperature: float = option(0.07, "temperature of the contrastive loss", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder_is_fixed:
            raise Inapplicable(
                f"{self.method} trains a classifier, so adapter_width cannot be 0 on a frozen "
                "encoder."
            )
        if self.agent == "dense" and self.reward == "paper":
            raise Inapplicable("agent=dense samples no reward. Leave reward=paper out.")
        if self.reward == "none" and self.method == AgentConfig.method:
            raise Inapplicable(
                f"reward=none leaves out the stage {self.method}. Use the whole method."
            )

    @classmethod
    def is_variant(cls, options: Mapping[str, Value]) -> bool:
        return (options.get("agent"), options.get("reward")) != ("paper", "paper")

    @property
    def takes_labelled_batches(self) -> bool:
        trains_the_agent = self.method == AgentConfig.method
        return super().takes_labelled_batches or (trains_the_agent and self.agent == "dense")

    def unread(self) -> set[str]:
        contrastive = set() if self.beta else {"contrastive_views", "temperature"}
        overlap = {"overlap_penalty"} if self.agent == "paper" else set()
        prior = set() if self.agent == "contrast" else {"contrast_weight"}
        joint = {*JOINT_OPTIONS} if self.agent == "dense" or self.reward == "none" else set()
        joint |= {"reward"} if self.agent == "dense" and self.reward == "image" else set()
        # The agent is as wide as `width` on a pretrained encoder too.
        return (super().unread() - {"width"}) | contrastive | overlap | prior | joint


CONFIG = AgentConfig
