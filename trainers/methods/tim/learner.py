"""TIM-GD (Boudiaf et al., 2020): class weights that make the queries' labels sure and balanced."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.methods.base_classifier.learner import OnBaseClassifier
from trainers.methods.losses import class_labels
from trainers.methods.tim.config import TIMConfig


def _entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * (probabilities + 1e-12).log()).sum(dim=-1)


class TIM(OnBaseClassifier[TIMConfig]):
    def _logits(self, features: Tensor, weights: Tensor) -> Tensor:
        if self.config.metric == "cosine":
            return self.config.sharpness * (features @ F.normalize(weights, dim=-1).mT)
        # Minus half the squared distance, but for the query's own length, which is always 1.
        return self.config.sharpness * (
            features @ weights.mT - weights.square().sum(-1)[:, None] / 2
        )

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Summed over episodes, so that each has its own gradient."""
        config, known = self.config, labels.shape[1]
        fit = F.cross_entropy(logits[:, :known].mT, labels, reduction="none").mean(dim=1)
        guesses = logits[:, known:].softmax(dim=-1)
        doubt, balance = _entropy(guesses).mean(dim=1), _entropy(guesses.mean(dim=1))
        return (config.support_weight * fit + config.confidence_weight * doubt - balance).sum()

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        support, queries = (F.normalize(each.detach(), dim=-1) for each in (support, queries))
        episodes, ways, shots, _ = support.shape
        features = torch.cat([support.flatten(1, 2), queries], dim=1)
        labels = class_labels(ways, ways * shots, support.device).expand(episodes, -1)
        weights = support.mean(dim=2).requires_grad_()
        optimiser = torch.optim.Adam([weights], self.config.adapt_lr)
        with torch.enable_grad():
            for _ in range(self.config.adapt_steps):
                (weights.grad,) = torch.autograd.grad(
                    self._loss(self._logits(features, weights), labels), weights
                )
                optimiser.step()
        return self._logits(queries, weights.detach())


LEARNER = TIM
