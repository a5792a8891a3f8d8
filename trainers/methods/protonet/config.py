from dataclasses import dataclass

from trainers.config import Config


@dataclass(frozen=True, kw_only=True)
class ProtoNetConfig(Config):
    method = "protonet"
    revision = 1
    can_classify = True
    has_own_weights = False


CONFIG = ProtoNetConfig
