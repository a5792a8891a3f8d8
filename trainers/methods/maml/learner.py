"""MAML (Finn, Abbeel and Levine, 2017): weights from which a few SGD steps solve an episode."""

import warnings
from collections.abc import Callable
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

Weights = dict[str, Tensor]
Network = Callable[[Weights, Tensor], Tensor]


def _descended(weight: Tensor, gradient: Tensor, rate: float) -> Tensor:
    # One operation rounds otherwise than two, which would change the CPU's stored results.
    return weight - rate * gradient if weight.is_cpu else weight.sub(gradient, alpha=rate)


class MAML(Learner[MAMLConfig]):
    def __init__(self, config: MAMLConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        encoder = backbone(config).encoder()
        (features,) = output_shape(encoder, config.input_size)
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

    def _logits(self, weights: Weights, images: Tensor) -> Tensor:
        # The fused kernels of attention have no second derivative.
        twice = self.training and self.config.order == "second"
        with sdpa_kernel(SDPBackend.MATH) if twice else nullcontext():
            logits: Tensor = functional_call(self.network, weights, images.permute(0, 3, 1, 2))
        return logits

    @torch.enable_grad()
    def _adapt(self, logits_of: Network, weights: Weights, support: Tensor) -> Weights:
        """After the inner steps on [..., ways, shots, rows, columns, 3]."""
        config, images, ways = self.config, support.flatten(-5, -4), support.shape[-5]
        labels = class_labels(ways, images.shape[-4], images.device)
        labels = labels.expand(images.shape[:-3]).flatten()
        # Each episode's gradient is that of its own mean loss.
        rate = config.inner_lr * images.shape[:-4].numel()
        in_test = config.test_inner_steps or config.inner_steps
        for _ in range(config.inner_steps if self.training else in_test):
            gradients = torch.autograd.grad(
                F.cross_entropy(logits_of(weights, images).flatten(0, -2), labels),
                list(weights.values()),
                create_graph=self.training and config.order == "second",
                materialize_grads=True,
            )
            weights = {
                name: _descended(weight, gradient, rate)
                for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
            }
        return weights

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        weights: Weights = {
            name: x for name, x in self.network.named_parameters() if x.requires_grad
        }
        # An encoder that is not ours may not survive vmap.
        foreign = self.config.from_timm or self.config.runs_plugin
        if support.is_cpu or len(support) == 1 or foreign:
            adapted = (self._adapt(self._logits, weights, each) for each in support)
            return torch.stack(list(map(self._logits, adapted, queries)))
        return self._side_by_side(weights, support, queries)

    def _side_by_side(self, weights: Weights, support: Tensor, queries: Tensor) -> Tensor:
        """The episodes' networks as one, of grouped convolutions."""
        with torch.enable_grad():
            weights = {name: x.expand(len(support), *x.shape) for name, x in weights.items()}
        # The queries outnumber the support, and all at once would be the peak of memory.
        in_halves: Network = torch.vmap(self._logits, chunk_size=(len(support) + 1) // 2)
        with warnings.catch_warnings():
            # Of a ResNet's average pooling, where it costs no kernel.
            warnings.filterwarnings("ignore", ".*batching rule for aten::as_strided_")
            return in_halves(self._adapt(torch.vmap(self._logits), weights, support), queries)


LEARNER = MAML
