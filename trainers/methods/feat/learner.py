"""FEAT (Ye, Hu, Zhan and Sha, 2020): an episode's prototypes adapt to each other by attention."""

from torch import Tensor, nn
from torch.nn import functional as F

from trainers.backbones.base import Backbone
from trainers.methods.base import Episode
from trainers.methods.base_classifier.learner import OnBaseClassifier, vector_encoder
from trainers.methods.feat.config import FEATConfig
from trainers.methods.losses import cross_entropy
from trainers.methods.prototypes import squared_distances

# ResNet-12's vector, which the paper's attention is as wide as.
WIDEST = 640
ATTENTION_DROPOUT, OUTPUT_DROPOUT = 0.1, 0.5


class SetAttention(nn.Module):
    """One head of self-attention over [sets, members, features]."""

    def __init__(self, features: int) -> None:
        super().__init__()
        width = min(features, WIDEST)
        self.query, self.key, self.value = (nn.Linear(features, width, bias=False) for _ in "qkv")
        self.output = nn.Linear(width, features)
        self.norm = nn.LayerNorm(features)
        for layer in (self.query, self.key, self.value, self.output):
            nn.init.xavier_normal_(layer.weight)

    def forward(self, members: Tensor) -> Tensor:
        affinities = self.query(members) @ self.key(members).mT / self.key.out_features**0.5
        shares = F.dropout(affinities.softmax(dim=-1), ATTENTION_DROPOUT, self.training)
        change = F.dropout(self.output(shares @ self.value(members)), OUTPUT_DROPOUT, self.training)
        adapted: Tensor = self.norm(members + change)
        return adapted


class FEAT(OnBaseClassifier[FEATConfig]):
    def __init__(self, config: FEATConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.attention = SetAttention(self.feature_count)

    def make_encoder(self, layers: Backbone) -> nn.Module:
        return vector_encoder(layers, self.config.conv4_features)

    def score(self, support: Tensor, queries: Tensor) -> Tensor:
        prototypes = self.attention(support.mean(dim=2))
        return -self.config.weights.sharpness * squared_distances(queries, prototypes)

    def losses(self, episode: Episode) -> dict[str, Tensor]:
        embedded, weights = self.embed(episode.views), self.config.weights
        terms = self.label_losses(self.logits_of(embedded))
        # Each image, as it is, should lie nearest to the centre of its class's adapted images.
        images = embedded.as_query
        centres = self.attention(images.unflatten(0, (self.config.ways, -1))).mean(dim=1)
        logits = -weights.contrastive_sharpness * squared_distances(images, centres)
        contrastive = cross_entropy(logits[None])["loss"]
        total = terms["loss"] + weights.contrastive_weight * contrastive
        return terms | {"loss": total, "contrastive_loss": contrastive}


LEARNER = FEAT
