"""MAML (Finn, Abbeel and Levine, 2017): weights from which a few SGD steps solve an episode."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.func import functional_call, replace_all_batch_norm_modules_
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from trainers.backbones import backbone
from trainers.backbones.base import output_shape
from trainers.backbones.trunks import trunks_in
from trainers.data.views import Views
from trainers.errors import Refusal
from trainers.methods.base import Embeddings, Learner
from trainers.methods.losses import class_labels
from trainers.methods.maml.config import MAMLConfig


class MAML(Learner[MAMLConfig]):
    def __init__(self, config: MAMLConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        encoder = backbone(config).encoder()
        (features,) = output_shape(encoder, config.image_size)
        self.network = nn.Sequential(encoder, nn.Linear(features, config.ways))
        # A pretrained trunk keeps the statistics that it came with.
        held = {each for trunk in trunks_in(self) for each in trunk.modules()}
        for module in self.network.modules():
            if module not in held and not list(module.children()):
                replace_all_batch_norm_modules_(module)

    def backbone_copies(self) -> list[nn.Module]:
        return [self.network[0]]

    def embed(self, views: Views) -> Embeddings:
        """The images themselves, channels last: every episode has an encoder of its own."""
        images = views.images.permute(0, 2, 3, 1)
        return Embeddings(images, images)

    def check_support(self, ways: int, shots: int) -> None:
        if ways != self.config.ways:
            raise Refusal(f"This maml model tells {self.config.ways} classes apart, not {ways}.")

    def _logits(self, weights: dict[str, Tensor], images: Tensor) -> Tensor:
        # The fused kernels of attention have no second derivative.
        twice = self.training and self.config.order == "second"
        with sdpa_kernel(SDPBackend.MATH) if twice else nullcontext():
            logits: Tensor = functional_call(self.network, weights, images.permute(0, 3, 1, 2))
        return logits

    @torch.enable_grad()
    def _adapt(self, support: Tensor) -> dict[str, Tensor]:
        """The weights after the inner steps on [ways, shots, ...]."""
        config, images = self.config, support.flatten(0, 1)
        labels = class_labels(len(support), len(images), images.device)
        weights: dict[str, Tensor] = {
            name: each for name, each in self.network.named_parameters() if each.requires_grad
        }
        in_test = config.test_inner_steps or config.inner_steps
        for _ in range(config.inner_steps if self.training else in_test):
            gradients = torch.autograd.grad(
                F.cross_entropy(self._logits(weights, images), labels),
                list(weights.values()),
                create_graph=self.training and config.order == "second",
                materialize_grads=True,
            )
            weights = {
                name: weight - config.inner_lr * gradient
                for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
            }
        return weights

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        episodes = zip(support, queries, strict=True)
        return torch.stack([self._logits(self._adapt(known), asked) for known, asked in episodes])


LEARNER = MAML
