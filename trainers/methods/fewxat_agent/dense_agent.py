"""An agent with no prior, and the training that scores every place in one pass.

A small network classifies the base classes from each place that a patch could go to. The policy
maximises the true class's probability, summed over all places, so no sampled reward is needed.
"""

import torch
from torch import Tensor, nn

from trainers.backbones.base import Encoder, casting, conv_norm
from trainers.methods.base import Episode
from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.methods.fewxat_agent.map_agent import MapAgent
from trainers.methods.patches import PatchLearner

FEATURES = 128
# The spread of a patch's weights about its middle, as a share of its side. It centres a subject.
BELL = 0.2
# These weights would otherwise move too little in a short training.
PLACE_GAIN, CLASS_GAIN = 30, 3
# The share of the likelihood that is spread over all places, so that the classifier sees them.
EVERYWHERE = 0.1


class Scorer(nn.Module):
    """From images to a score for each goal."""

    windows: Tensor

    def __init__(self, channels: int, cells: int, window: int, in_bfloat16: bool) -> None:
        super().__init__()
        self.in_bfloat16 = in_bfloat16
        self.body = nn.Sequential(
            *(conv_norm(3, channels // 2, stride=2), nn.ReLU(inplace=True)),
            *(conv_norm(channels // 2, channels, stride=2), nn.ReLU(inplace=True)),
            *(conv_norm(channels, channels), nn.ReLU(inplace=True)),
        )
        self.here = conv_norm(channels, channels, dilation=2)
        self.context = nn.Linear(channels, channels)
        self.worth = nn.Conv2d(channels, 1, 1, bias=False)
        self.norm = nn.BatchNorm1d(1)
        offsets = torch.arange(cells)[:, None] - torch.arange(cells - window + 1) - (window - 1) / 2
        bell = (offsets.abs() < window / 2) * (-(offsets / window / BELL).square() / 2).exp()
        bell /= bell.sum(dim=0)
        # [cells, goals]: what each goal's patch covers.
        self.register_buffer("windows", torch.kron(bell, bell), persistent=False)
        self.places = nn.Parameter(torch.zeros(self.windows.shape[1]))

    def maps_and_scores(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with casting(images, self.in_bfloat16):
            maps = self.body(images)
            seen = self.here(maps) + self.context(maps.mean(dim=(2, 3)))[..., None, None]
        by_goal = self.worth(seen.relu().to(images.dtype)).flatten(2) @ self.windows
        return maps, self.norm(by_goal) + PLACE_GAIN * self.places

    def forward(self, images: Tensor) -> Tensor:
        return self.maps_and_scores(images)[1]


class DenseAgent(MapAgent):
    scorer: Scorer
    # The middle patch reaches the most places, so it takes the best one.
    order = (1, 0, 2)
    # Its scores are flatter than a sampled policy's.
    penalty_share = 0.3

    def make_scorer(self, channels: int, cells: int, window: int) -> nn.Module:
        return Scorer(channels, cells, window, self.config.in_bfloat16)


class DenseTraining(PatchLearner[AgentConfig]):
    def __init__(self, config: AgentConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.agent = DenseAgent(config)
        describe = nn.Sequential(conv_norm(self.agent.channels, FEATURES, 1), nn.ReLU(inplace=True))
        self.describe = describe
        # To validate, the same layers see the chosen patches alone.
        self.encoder = Encoder(
            self.agent.scorer.body, describe, nn.AdaptiveAvgPool2d(1), nn.Flatten()
        )
        self.encoder.in_bfloat16 = config.in_bfloat16

    def add_classes(self, count: int) -> None:
        self.head = nn.Linear(FEATURES, count)

    def corners(self, images: Tensor) -> Tensor:
        return self.agent.final_corners(images)

    def paths(self, images: Tensor) -> Tensor:
        return self.agent.paths(images)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        agent, images, labels = self.agent, episode.views.images, episode.views.labels
        assert labels is not None
        maps, scores = agent.scorer.maps_and_scores(agent.view_of(images))
        with casting(images, self.config.in_bfloat16):
            cells = self.head(self.describe(maps).flatten(2).mT)
        logits = CLASS_GAIN * agent.scorer.windows.T @ cells.to(images.dtype)
        is_true = labels[:, None] == torch.arange(logits.shape[-1], device=labels.device)
        true_class = (logits.log_softmax(dim=-1) * is_true[:, None]).sum(dim=-1)
        _, probabilities, entropy = agent.policy(images, (scores + agent.reach)[None])
        policy = probabilities[0].mean(dim=1)
        shares = (1 - EVERYWHERE) * policy + EVERYWHERE / policy.shape[1]
        likelihoods = (shares.log() + true_class).logsumexp(dim=-1)
        return {"loss": -likelihoods.mean(), "policy_entropy": entropy}
