"""ProtoNet on the whole image (Snell, Swersky and Zemel, 2017)."""

from torch import Tensor

from trainers.backbones import backbone
from trainers.backbones.trunks import trunks_in
from trainers.data.views import Views
from trainers.methods.protonet.config import ProtoNetConfig
from trainers.methods.prototypes import PrototypeLearner


class ProtoNet(PrototypeLearner[ProtoNetConfig]):
    def __init__(self, config: ProtoNetConfig, part_count: int) -> None:
        super().__init__(config, part_count)
        self.encoder = backbone(config).encoder()

    def embedding_key(self) -> object:
        if not self.config.encoder_is_fixed or self.config.learns_from_classes:
            return None
        return [self.config.pooling, [trunk.digest for trunk in trunks_in(self)]]

    def features(self, views: Views) -> Tensor:
        features: Tensor = self.encoder(views.images)
        return features


LEARNER = ProtoNet
