"""FewXAT's joint training of agent and classifier (Nikpour and Armanfard, 2024, algorithm 1)."""

import torch
from torch import Tensor, nn

from trainers.config import Config
from trainers.data.views import Views
from trainers.methods.base import Episode
from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.methods.fewxat_agent.contrast_agent import ContrastAgent
from trainers.methods.fewxat_agent.contrastive import other_views, supcon_loss
from trainers.methods.fewxat_agent.dense_agent import DenseAgent, DenseTraining
from trainers.methods.fewxat_agent.map_agent import MapAgent
from trainers.methods.fewxat_agent.paper_agent import PaperAgent
from trainers.methods.fewxat_agent.walks import Agent
from trainers.methods.losses import class_labels, split_episodes
from trainers.methods.patches import PatchLearner, cut_strips
from trainers.methods.prototypes import distance_scale, prototype_logits, squared_distances

PROJECTION_SIZE = 128
# Of reward=paper. Without gradients, so many steps' strips take about the memory of training's.
STEPS_A_PASS = 4
AGENTS: dict[str, type[Agent]] = {
    "contrast": ContrastAgent,
    "dense": DenseAgent,
    "map": MapAgent,
    "paper": PaperAgent,
}


def image_rewards(features: Tensor, config: Config) -> Tensor:
    """The probability of each strip's true class: [rollouts, n, features] to [rollouts, n].

    Prototypes come from the episode's other images, so that support images earn a reward too, and
    two rollouts of an image differ only by its own patches.
    """
    by_class = features.unflatten(1, (config.ways, -1))
    images = by_class.mean(dim=0)
    totals, count = images.sum(dim=1, keepdim=True), images.shape[1]
    to_own = (by_class - (totals - images) / (count - 1)).square().sum(dim=-1, keepdim=True)
    to_each = squared_distances(by_class, totals[:, 0] / count)
    own = torch.eye(config.ways, dtype=torch.bool, device=features.device)[:, None]
    logits = -distance_scale(config, features.shape[-1]) * torch.where(own, to_own, to_each)
    return (logits.softmax(dim=-1) * own).sum(dim=-1).flatten(1)


def rollout_advantages(rewards: Tensor) -> Tensor:
    """[rollouts, n] rewards against the same image's other rollouts, scaled to unit spread."""
    centred = rewards - rewards.mean(dim=0)
    return centred / (centred.square().mean().sqrt() + 1e-6)


def reinforce_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Equation 7 on [rollouts, n, K], with the minus sign that makes it raise the reward."""
    return -(advantages.detach() * log_probs).mean()


def make_agent(config: AgentConfig) -> Agent:
    return AGENTS[config.agent](config)


class JointTraining(PatchLearner[AgentConfig]):
    def __init__(self, config: AgentConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.agent = make_agent(config)
        if config.beta:
            self.projection = nn.Sequential(
                nn.Linear(self.feature_count(), PROJECTION_SIZE),
                nn.ReLU(),
                nn.Linear(PROJECTION_SIZE, PROJECTION_SIZE),
            )

    def corners(self, images: Tensor) -> Tensor:
        return self.agent.final_corners(images)

    def paths(self, images: Tensor) -> Tensor:
        return self.agent.paths(images)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        config, views, images = self.config, episode.views, episode.views.images
        rollouts = 2 if config.reward == "image" else 1
        walk = self.agent.walk(images, rollouts)
        strips = cut_strips(images, walk.corners[:, :, -1])
        features = self.encoder(strips).unflatten(0, (rollouts, -1))
        classifier = self.classifier_losses(features, views)

        if config.reward == "image":
            rewards = self._image_rewards(features, views)
            advantages = rollout_advantages(rewards)[..., None]
        else:
            rewards = self._validation_accuracies(episode)
            advantages = rewards - rewards.mean()
        policy = reinforce_loss(walk.log_probs, advantages)

        terms = {
            "policy_loss": policy,
            "prototype_loss": classifier["loss"],
            "train_accuracy": classifier["train_accuracy"],
            "reward": rewards.mean(),
            "policy_entropy": walk.entropy,
        }
        loss = config.alpha * policy + config.gamma * classifier["loss"]
        if config.beta:
            terms["contrastive_loss"] = self._contrastive_loss(strips, features[0], views)
            loss = loss + config.beta * terms["contrastive_loss"]
        return terms | {"loss": loss - config.entropy * walk.entropy}

    @torch.no_grad()
    def _image_rewards(self, features: Tensor, views: Views) -> Tensor:
        if views.labels is None:
            return image_rewards(features, self.config)
        probabilities: Tensor = self.head(features).softmax(dim=-1)
        return probabilities.take_along_dim(views.labels[None, :, None], dim=-1).squeeze(-1)

    def _contrastive_loss(self, strips: Tensor, features: Tensor, views: Views) -> Tensor:
        """On the first rollout."""
        config, labels = self.config, views.labels
        others = self.encoder(other_views(strips[: len(features)], config.contrastive_views - 1))
        if labels is None:
            labels = class_labels(config.ways, len(features), features.device)
        projections = self.projection(torch.cat([features, others]))
        return supcon_loss(projections, labels.repeat(config.contrastive_views), config.temperature)

    @torch.no_grad()
    def _validation_accuracies(self, episode: Episode) -> Tensor:
        """Equation 2: [K] accuracies on another batch, which the sampled actions cannot sway."""
        views = episode.held_out()
        config, images, labels = self.config, views.images, views.labels
        self.eval()
        passes = self.agent.stops(images).transpose(0, 1).split(STEPS_A_PASS)
        features = torch.cat([self.encoder(cut_strips(images, corners)) for corners in passes])
        self.train()
        features = features.unflatten(0, (config.num_steps, -1))
        if labels is None:
            logits = prototype_logits(*split_episodes(features, config), config)
            labels = class_labels(config.ways, logits.shape[1], logits.device)
        else:
            logits = self.head(features)
        return (logits.argmax(dim=-1) == labels).float().mean(dim=1)


def make_learner(config: AgentConfig, part_count: int) -> PatchLearner[AgentConfig]:
    return (DenseTraining if config.agent == "dense" else JointTraining)(config, part_count)


LEARNER = make_learner
