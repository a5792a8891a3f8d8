"""What the training loop and the test need from a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from torch import Tensor, nn

from trainers.backbones import backbone
from trainers.backbones.base import Backbone, output_shape
from trainers.backbones.trunks import trunks_in
from trainers.config import Config
from trainers.data.preprocessing import Preprocessing
from trainers.data.views import Views
from trainers.errors import Inapplicable, Refusal
from trainers.methods.losses import cross_entropy, split_episodes

Options = TypeVar("Options", bound=Config)


class Embeddings(NamedTuple):
    """Each image as it counts in a support set and as a query: [n, ...] twice."""

    as_support: Tensor
    as_query: Tensor


@dataclass(frozen=True)
class Episode:
    # Class by class, and within a class the support first. Views with labels are in no order.
    views: Views
    # Draws an episode of validation classes. A method that calls it is no longer blind to them.
    held_out: Callable[[], Views]


class Learner(nn.Module, ABC, Generic[Options]):
    """A method's maths. It knows nothing of loops, checkpoints or logging."""

    # Whether `score` reads only the mean of each class's support.
    averages_support: bool = False

    def __init__(self, config: Options, part_count: int) -> None:
        super().__init__()
        self.config = config
        self.part_count = part_count
        self.class_names: tuple[str, ...] = ()
        self.part_names: tuple[str, ...] = ()
        self.preprocessing = Preprocessing.for_trial(config)
        self.frozen: list[nn.Module] = []

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        """Scalars to log, of which "loss" is minimised: by default, cross-entropy of `score`."""
        return self.label_losses(self.episode_logits(episode))

    def label_losses(self, logits: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
        """As `cross_entropy`, with the trial's label smoothing."""
        return cross_entropy(logits, labels, self.config.label_smoothing)

    def episode_logits(self, episode: Episode) -> Tensor:
        return self.logits_of(self.embed(episode.views))

    def logits_of(self, embedded: Embeddings) -> Tensor:
        """Of one training episode's images."""
        support, _ = split_episodes(embedded.as_support[None], self.config)
        _, queries = split_episodes(embedded.as_query[None], self.config)
        return self.score(support, queries)

    @abstractmethod
    def embed(self, views: Views) -> Embeddings:
        """Images one by one, so that a test embeds each only once."""

    @abstractmethod
    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        """[episodes, ways, shots, ...] and [episodes, n, ...] to logits [episodes, n, ways]."""

    def embed_in_place(self, views: Views, intact: Views) -> Tensor:
        """`views` as queries, read at whatever places it chooses for `intact`."""
        return self.embed(views).as_query

    def learn_parts(self, marked: Callable[[int], Views]) -> None:
        """If it needs parts and does not train. `marked` gives up to that many base images."""

    def learn_base(self, batches: Iterable[Views]) -> None:
        """If it does not train. `batches` are test views of base images, read only if it asks."""

    def learn_classes(self, embedded: Tensor, labels: Tensor) -> None:
        """If it classifies and does not train: from the embeddings of the training images."""

    def embedding_key(self) -> object:
        """All but the pixels that decides `embed`, as JSON. With one, embeddings are cached."""
        return None

    def check_support(self, ways: int, shots: int) -> None:
        """Refuses a user's examples that `score` cannot take."""

    def add_classes(self, count: int) -> None:
        """Makes whatever has one output for each training class."""

    def classify(self, views: Views) -> Tensor:
        """Logits [n, classes], for task=classification."""
        raise NotImplementedError(f"{self.config.method} is a few-shot method alone")

    def inherit(self, first_stage: "Learner[Any]") -> None:
        """Copies the weights that it builds on from the stage before."""
        raise NotImplementedError(f"{self.config.method} has no first stage")

    def backbone_copies(self) -> list[nn.Module]:
        """Each of its copies of the backbone, which `init` fills with a user's weights."""
        if not isinstance(encoder := getattr(self, "encoder", None), nn.Module):
            raise Refusal(f"{self.config.method} has no `encoder` for init to fill.")
        # An encoder that branches knows its own copies.
        copies: list[nn.Module] = getattr(encoder, "backbone_copies", lambda: [encoder])()
        return copies

    def rate_factors(self) -> dict[nn.Parameter, float]:
        """The weights that learn at a multiple of the stage's rate."""
        return {}

    def rate_multiples(self) -> dict[nn.Parameter, float]:
        """What the optimiser reads. A method overrides `rate_factors` instead."""
        factors = self.rate_factors()
        if not self.config.unfreezes:
            return factors
        own = self.config.unfrozen_lr / self.config.stage_lr
        return factors | {weight: own for trunk in trunks_in(self) for weight in trunk.parameters()}

    def why_not_captured(self) -> str | None:
        """Why its training step cannot be replayed as a CUDA graph, or None if it can.

        A replay repeats the device's work and runs no Python. So `losses` must keep its shapes,
        and must not read a tensor's value, copy from the host, or keep state outside tensors.
        """
        return None

    def methods(self) -> "list[Learner[Any]]":
        """The learners whose own code its step runs."""
        return [self]

    def freeze(self, module: nn.Module) -> None:
        """Keeps a module's weights and batch statistics as they are."""
        self.frozen.append(module.requires_grad_(False).eval())

    def check_pretrained(self) -> None:
        """Refuses a learner that does not train its pretrained trunks as its options say."""
        config, trunks = self.config, trunks_in(self)
        if not trunks and config.declared_pretrained:
            raise Refusal(f"{config.backbone} is pretrained, so its encoder must use its trunk().")
        for trunk in trunks:
            trunk.require_held()
        trains = any(weight.requires_grad for trunk in trunks for weight in trunk.parameters())
        if config.unfreezes and not (trains or config.first_stage()):
            raise Inapplicable("It keeps its encoder frozen. Leave unfrozen_blocks out.")

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.frozen:
            module.eval()
        return self


class EncoderLearner(Learner[Options]):
    """A method on the backbone's vector for the whole image. It needs only `score`."""

    def __init__(self, config: Options, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = self.make_encoder(backbone(config))
        (self.feature_count,) = output_shape(self.encoder, config.input_size)

    def make_encoder(self, layers: Backbone) -> nn.Module:
        return layers.encoder()

    def embed(self, views: Views) -> Embeddings:
        features = self.encoder(views.images)
        return Embeddings(features, features)
